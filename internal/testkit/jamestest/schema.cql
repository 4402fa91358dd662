-- The tables that each release of Apache James creates for mail, JMAP, blobs and
-- queues. The comment above a statement lists the releases that have that form.
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TYPE mailboxbase (namespace text, user text);
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TYPE attachments (id text, name text, cid text, isinline boolean);
-- 3.5, 3.6, 3.7, 3.8
CREATE TYPE properties (namespace text, name text, value text);
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TYPE zoneddatetime (date timestamp, timezone text);
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TYPE header (headername text, headervalue text);
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailbox (id timeuuid, mailboxbase frozen<mailboxbase>, name text, uidvalidity bigint, PRIMARY KEY ((id)));
-- 3.5, 3.6
CREATE TABLE mailboxpath (namespaceanduser frozen<mailboxbase>, mailboxname text, mailboxid timeuuid, PRIMARY KEY ((namespaceanduser), mailboxname));
-- 3.5, 3.6
CREATE TABLE mailboxpathv2 (namespace text, user text, mailboxname text, mailboxid timeuuid, PRIMARY KEY ((namespace, user), mailboxname));
-- 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailboxpathv3 (namespace text, user text, mailboxname text, mailboxid timeuuid, uidvalidity bigint, PRIMARY KEY ((namespace, user), mailboxname));
-- 3.5, 3.6, 3.7, 3.8
CREATE TABLE acl (id timeuuid, acl text, version bigint, PRIMARY KEY ((id)));
-- 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE aclv2 (id timeuuid, key text, rights set<text>, PRIMARY KEY ((id), key));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE usermailboxacl (username text, mailboxid timeuuid, rights text, PRIMARY KEY ((username), mailboxid));
-- 3.5, 3.6, 3.7
CREATE TABLE eventstore (aggregateid text, eventid int, event text, PRIMARY KEY ((aggregateid), eventid));
-- 3.8, 3.9, master
CREATE TABLE eventstore (aggregateid text, eventid int, snapshot int static, event text, PRIMARY KEY ((aggregateid), eventid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE subscription (user text, mailbox text, PRIMARY KEY ((user), mailbox));
-- 3.5, 3.6
CREATE TABLE messageidtable (mailboxid timeuuid, uid bigint, messageid timeuuid, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, PRIMARY KEY ((mailboxid), uid));
-- 3.7
CREATE TABLE messageidtable (mailboxid timeuuid, uid bigint, messageid timeuuid, threadid timeuuid, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, internaldate timestamp, bodystartoctet int, fullcontentoctets bigint, headercontent text, PRIMARY KEY ((mailboxid), uid));
-- 3.8, 3.9, master
CREATE TABLE messageidtable (mailboxid timeuuid, uid bigint, messageid timeuuid, threadid timeuuid, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, internaldate timestamp, save_date timestamp, bodystartoctet int, fullcontentoctets bigint, headercontent text, PRIMARY KEY ((mailboxid), uid));
-- 3.5, 3.6
CREATE TABLE imapuidtable (messageid timeuuid, mailboxid timeuuid, uid bigint, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, PRIMARY KEY ((messageid), mailboxid, uid));
-- 3.7
CREATE TABLE imapuidtable (messageid timeuuid, mailboxid timeuuid, uid bigint, threadid timeuuid, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, internaldate timestamp, bodystartoctet int, fullcontentoctets bigint, headercontent text, PRIMARY KEY ((messageid), mailboxid, uid));
-- 3.8, 3.9, master
CREATE TABLE imapuidtable (messageid timeuuid, mailboxid timeuuid, uid bigint, threadid timeuuid, modseq bigint, flaganswered boolean, flagdeleted boolean, flagdraft boolean, flagflagged boolean, flagrecent boolean, flagseen boolean, flaguser boolean, userflags set<text>, internaldate timestamp, save_date timestamp, bodystartoctet int, fullcontentoctets bigint, headercontent text, PRIMARY KEY ((messageid), mailboxid, uid));
-- 3.5, 3.6, 3.7, 3.8
CREATE TABLE messagev2 (messageid timeuuid, internaldate timestamp, bodystartoctet int, bodyoctets bigint, textuallinecount bigint, fullcontentoctets bigint, bodycontent text, headercontent text, attachments list<frozen<attachments>>, properties list<frozen<properties>>, PRIMARY KEY ((messageid)));
-- 3.6, 3.7, 3.8, 3.9
CREATE TABLE messagev3 (messageid timeuuid, internaldate timestamp, bodystartoctet int, bodyoctets bigint, textuallinecount bigint, fullcontentoctets bigint, bodycontent text, headercontent text, contentdescription text, contentdispositiontype text, mediatype text, subtype text, contentid text, contentmd5 text, contenttransferencoding text, contentlocation text, contentlanguage frozen<list<text>>, contentdispositionparameters frozen<map<text, text>>, contenttypeparameters frozen<map<text, text>>, attachments list<frozen<attachments>>, PRIMARY KEY ((messageid)));
-- master
CREATE TABLE messagev3 (messageid timeuuid, internaldate timestamp, bodystartoctet int, bodyoctets bigint, fullcontentoctets bigint, bodycontent text, headercontent text, attachments list<frozen<attachments>>, PRIMARY KEY ((messageid)));
-- 3.5
CREATE TABLE attachment (id text, payload blob, type text, size bigint, PRIMARY KEY ((id)));
-- 3.5, 3.6
CREATE TABLE attachmentv2 (idasuuid uuid, id text, blobid text, type text, size bigint, PRIMARY KEY ((idasuuid)));
-- 3.7, 3.8, 3.9, master
CREATE TABLE attachmentv2 (idasuuid uuid, id text, blobid text, type text, message_id timeuuid, size bigint, PRIMARY KEY ((idasuuid)));
-- 3.5, 3.6, 3.7, 3.8
CREATE TABLE attachmentowners (id uuid, owner text, PRIMARY KEY ((id), owner));
-- 3.5, 3.6, 3.7, 3.8
CREATE TABLE attachmentmessageid (attachmentidasuuid uuid, attachmentid text, messageid text, PRIMARY KEY ((attachmentidasuuid), messageid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailboxcounters (mailboxid timeuuid, count counter, unseen counter, PRIMARY KEY ((mailboxid)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE firstunseen (mailboxid timeuuid, uid bigint, PRIMARY KEY ((mailboxid), uid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailboxrecents (mailboxid timeuuid, recent_mesage_uid bigint, PRIMARY KEY ((mailboxid), recent_mesage_uid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE messagedeleted (mailboxid timeuuid, uid bigint, PRIMARY KEY ((mailboxid), uid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE applicableflag (mailboxid timeuuid, userflags set<text>, PRIMARY KEY ((mailboxid)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE modseq (mailboxid timeuuid, nextmodseq bigint, PRIMARY KEY ((mailboxid)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE messagecounter (mailboxid timeuuid, nextuid bigint, PRIMARY KEY ((mailboxid)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE annotation (mailboxid timeuuid, key text, value text, PRIMARY KEY ((mailboxid), key));
-- 3.7, 3.8, 3.9, master
CREATE TABLE pop3metadata (mailboxid timeuuid, messageid timeuuid, size bigint, PRIMARY KEY ((mailboxid), messageid));
-- 3.7, 3.8
CREATE TABLE threadtable (username text, mimemessageid text, messageid timeuuid, threadid timeuuid, basesubject text, PRIMARY KEY ((username, mimemessageid), messageid));
-- 3.7, 3.8
CREATE TABLE threadlookuptable (messageid timeuuid, username text, mimemessageids frozen<set<text>>, PRIMARY KEY ((messageid)));
-- 3.9, master
CREATE TABLE thread_2 (username text, mimemessageid int, messageid timeuuid, threadid timeuuid, basesubject int, PRIMARY KEY ((username, mimemessageid), messageid));
-- 3.9, master
CREATE TABLE thread_lookup_3 (threadid timeuuid, messageid timeuuid, username text, mimemessageids frozen<set<int>>, PRIMARY KEY ((threadid), messageid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE currentquota (quotaroot text, messagecount counter, storage counter, PRIMARY KEY ((quotaroot)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE maxquota (quotaroot text, maxmessagecount bigint, maxstorage bigint, PRIMARY KEY ((quotaroot)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE domainmaxquota (domain text, maxmessagecount bigint, maxstorage bigint, PRIMARY KEY ((domain)));
-- 3.5, 3.6
CREATE TABLE defaultmaxquota (type text, value bigint, PRIMARY KEY ((type)));
-- 3.7, 3.8, 3.9, master
CREATE TABLE defaultmaxquota2 (key text, storage bigint, message bigint, PRIMARY KEY ((key)));
-- 3.9, master
CREATE TABLE quotacurrentvalue (identifier text, quotacomponent text, quotatype text, currentvalue counter, PRIMARY KEY ((identifier), quotacomponent, quotatype));
-- 3.9, master
CREATE TABLE quotalimit (quotascope text, identifier text, quotacomponent text, quotatype text, quotalimit bigint, PRIMARY KEY ((quotascope, identifier), quotacomponent, quotatype));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE message_fast_view_projection (messageid uuid, preview text, hasattachment boolean, PRIMARY KEY ((messageid)));
-- 3.6, 3.7, 3.8, 3.9
CREATE TABLE email_query_view_sent_at (mailboxid uuid, sentat timestamp, messageid uuid, PRIMARY KEY ((mailboxid), sentat, messageid)) WITH CLUSTERING ORDER BY (sentat DESC);
-- 3.6, 3.7, 3.8, 3.9
CREATE TABLE email_query_view_received_at (mailboxid uuid, receivedat timestamp, messageid uuid, sentat timestamp, PRIMARY KEY ((mailboxid), receivedat, messageid)) WITH CLUSTERING ORDER BY (receivedat DESC);
-- master
CREATE TABLE email_query_view_received_at (mailboxid uuid, receivedat timestamp, messageid uuid, thread_id uuid, PRIMARY KEY ((mailboxid), receivedat, messageid)) WITH CLUSTERING ORDER BY (receivedat DESC);
-- 3.6, 3.7, 3.8, 3.9
CREATE TABLE email_query_view_date_lookup (mailboxid uuid, messageid uuid, sentat timestamp, receivedat timestamp, PRIMARY KEY ((mailboxid), messageid));
-- 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE email_change (account_id text, state timeuuid, date frozen<zoneddatetime>, is_delegated boolean, created frozen<set<timeuuid>>, updated frozen<set<timeuuid>>, destroyed frozen<set<timeuuid>>, PRIMARY KEY ((account_id), state));
-- 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailbox_change (account_id text, state timeuuid, date frozen<zoneddatetime>, is_delegated boolean, is_count_change boolean, created frozen<set<timeuuid>>, updated frozen<set<timeuuid>>, destroyed frozen<set<timeuuid>>, PRIMARY KEY ((account_id), state));
-- 3.7, 3.8
CREATE TABLE uploads (id timeuuid, content_type text, size bigint, bucket_id text, blob_id text, user text, PRIMARY KEY ((id)));
-- 3.9, master
CREATE TABLE uploadsv2 (user text, id timeuuid, content_type text, size bigint, blob_id text, upload_date timestamp, PRIMARY KEY ((user), id));
-- 3.5, 3.6, 3.7, 3.8, 3.9
CREATE TABLE blobs (id text, position int, PRIMARY KEY ((id), position));
-- master
CREATE TABLE blobs (id text, position int, metadata frozen<map<text, text>>, PRIMARY KEY ((id), position));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE blobparts (id text, chunknumber int, data blob, PRIMARY KEY ((id), chunknumber));
-- 3.5, 3.6, 3.7, 3.8, 3.9
CREATE TABLE blobsinbucket (bucket text, id text, position int, PRIMARY KEY ((bucket, id), position));
-- master
CREATE TABLE blobsinbucket (bucket text, id text, position int, metadata frozen<map<text, text>>, PRIMARY KEY ((bucket, id), position));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE blobpartsinbucket (bucket text, id text, chunknumber int, data blob, PRIMARY KEY ((bucket, id), chunknumber));
-- 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE blob_cache (id text, data blob, PRIMARY KEY ((id)));
-- 3.5, 3.6
CREATE TABLE enqueuedmailsv3 (queuename text, timerangestart timestamp, bucketid int, enqueueid uuid, enqueuedtime timestamp, name text, state text, headerblobid text, bodyblobid text, attributes map<text, blob>, errormessage text, sender text, recipients list<text>, remotehost text, remoteaddr text, lastupdated timestamp, perrecipientspecificheaders list<frozen<tuple<text, text, text>>>, PRIMARY KEY ((queuename, timerangestart, bucketid), enqueueid));
-- 3.7, 3.8, 3.9, master
CREATE TABLE enqueuedmailsv4 (queuename text, timerangestart timestamp, bucketid int, enqueueid uuid, enqueuedtime timestamp, name text, state text, headerblobid text, bodyblobid text, attributes frozen<map<text, blob>>, errormessage text, sender text, recipients frozen<list<text>>, remotehost text, remoteaddr text, lastupdated timestamp, perrecipientspecificheaders frozen<list<frozen<tuple<text, text, text>>>>, PRIMARY KEY ((queuename, timerangestart, bucketid), enqueueid));
-- 3.5, 3.6
CREATE TABLE mailrepositorycontent (name text, mailkey text, messagesize bigint, state text, headerblobid text, bodyblobid text, attributes map<text, blob>, errormessage text, sender text, recipients list<text>, remotehost text, remoteaddr text, lastupdated timestamp, perrecipientspecificheaders map<text, frozen<header>>, PRIMARY KEY ((name, mailkey)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE mailrepositorycontentv2 (name text, mailkey text, messagesize bigint, state text, headerblobid text, bodyblobid text, attributes map<text, text>, errormessage text, sender text, recipients list<text>, remotehost text, remoteaddr text, lastupdated timestamp, perrecipientspecificheaders list<frozen<tuple<text, text, text>>>, PRIMARY KEY ((name, mailkey)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE storageinformation (owner text, messageid text, bucketname text, blobid text, PRIMARY KEY ((owner, messageid)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE deletedmessagemetadata (bucketname text, owner text, messageid text, payload text, PRIMARY KEY ((bucketname, owner), messageid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE userperbucket (bucketname text, user text, PRIMARY KEY ((bucketname), user));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE event_dead_letters (group text, insertionid uuid, event text, PRIMARY KEY ((group), insertionid));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE group_table (group text, PRIMARY KEY ((group)));
-- 3.5, 3.6, 3.7, 3.8, 3.9, master
CREATE TABLE schemaversion (key timeuuid, value int, PRIMARY KEY ((key), value));
