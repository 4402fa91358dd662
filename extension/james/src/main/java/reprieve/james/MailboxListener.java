package reprieve.james;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.uuid.Uuids;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import javax.inject.Inject;
import org.apache.james.events.Event;
import org.apache.james.events.EventBus;
import org.apache.james.events.EventListener;
import org.apache.james.events.Group;
import org.apache.james.mailbox.events.MailboxEvents.MailboxDeletion;
import org.reactivestreams.Publisher;
import reactor.core.publisher.Mono;

/**
 * Leaves a note for Reprieve when James has deleted a mailbox. {@link PinHook} cannot tell that from an
 * expunge, and hears nothing of an empty mailbox. Loading the listener also starts the {@link Announcer}.
 */
public final class MailboxListener implements EventListener.ReactiveGroupEventListener {
    /** Names the listener's queue and dead letters. */
    public static final class ReprieveGroup extends Group {
    }

    private final Tables tables;
    private final PreparedStatement writeNote;

    @Inject
    public MailboxListener(CqlSession session, EventBus bus) {
        tables = new Tables(session);
        writeNote = tables.prepare("INSERT INTO reprieve_note (id, kind, mailbox, user, name, bytes, acl, complete)"
            + " VALUES (?, 'mailbox', ?, ?, ?, ?, ?, true)");
        new Announcer(tables, bus).start();
        tables.announcePresence("listener", "");
    }

    @Override
    public Group getDefaultGroup() {
        return new ReprieveGroup();
    }

    @Override
    public boolean isHandling(Event event) {
        return event instanceof MailboxDeletion && !Announcer.SESSION.equals(((MailboxDeletion) event).getSessionId());
    }

    @Override
    public Publisher<Void> reactiveEvent(Event event) {
        if (!isHandling(event)) {
            return Mono.empty();
        }
        MailboxDeletion deletion = (MailboxDeletion) event;
        Map<String, String> acl = deletion.getMailboxACL().getEntries().entrySet().stream()
            .collect(Collectors.toMap(entry -> entry.getKey().serialize(), entry -> entry.getValue().serialize()));
        return tables.write(writeNote.bind(Uuids.timeBased(), UUID.fromString(deletion.getMailboxId().serialize()),
            deletion.getMailboxPath().getUser().asString(), deletion.getMailboxPath().getName(), deletion.getTotalDeletedSize().asLong(), acl));
    }
}
