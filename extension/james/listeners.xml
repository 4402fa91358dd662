<?xml version="1.0"?>
<!-- Add these two entries to James's conf/listeners.xml. -->
<listeners>
  <preDeletionHook>
    <class>reprieve.james.PinHook</class>
  </preDeletionHook>
  <listener>
    <class>reprieve.james.MailboxListener</class>
  </listener>
</listeners>
