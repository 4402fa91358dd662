package reprieve.james;

import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.cql.Row;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.UUID;
import javax.mail.Flags;
import org.apache.james.core.Username;
import org.apache.james.core.quota.QuotaCountUsage;
import org.apache.james.core.quota.QuotaSizeUsage;
import org.apache.james.events.Event;
import org.apache.james.events.Event.EventId;
import org.apache.james.events.EventBus;
import org.apache.james.mailbox.MailboxSession.SessionId;
import org.apache.james.mailbox.MessageUid;
import org.apache.james.mailbox.ModSeq;
import org.apache.james.mailbox.cassandra.ids.CassandraId;
import org.apache.james.mailbox.cassandra.ids.CassandraMessageId;
import org.apache.james.mailbox.events.MailboxEvents.Added;
import org.apache.james.mailbox.events.MailboxEvents.Expunged;
import org.apache.james.mailbox.events.MailboxEvents.MailboxAdded;
import org.apache.james.mailbox.events.MailboxEvents.MailboxDeletion;
import org.apache.james.mailbox.events.MailboxIdRegistrationKey;
import org.apache.james.mailbox.model.MailboxACL;
import org.apache.james.mailbox.model.MailboxPath;
import org.apache.james.mailbox.model.MessageId;
import org.apache.james.mailbox.model.MessageMetaData;
import org.apache.james.mailbox.model.QuotaRoot;
import org.apache.james.mailbox.model.ThreadId;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * Tells James of what Reprieve has deleted, restored and purged, so that open sessions, the search index
 * and JMAP follow.
 *
 * <p>A row of reprieve_event only says where to look. The event that James gets describes what is there
 * now, so a row may be handled late or twice. For the same reason every size is 0, which James's quota
 * listener ignores: Reprieve has changed the quota already.
 */
final class Announcer {
    /** The session in these events, by which {@link MailboxListener} knows them on any node. It spells "Reprieve". */
    static final SessionId SESSION = SessionId.of(0x5265707269657665L);

    private static final Logger LOGGER = LoggerFactory.getLogger(Announcer.class);
    private static final Duration POLL = Duration.ofMillis(500);
    private static final int LEASE_SECONDS = 10;
    private static final int PAGE = 200;
    private static final Map<String, Flags.Flag> FLAGS = Map.of(
        "flaganswered", Flags.Flag.ANSWERED, "flagdeleted", Flags.Flag.DELETED, "flagdraft", Flags.Flag.DRAFT,
        "flagflagged", Flags.Flag.FLAGGED, "flagrecent", Flags.Flag.RECENT, "flagseen", Flags.Flag.SEEN);

    private final Tables tables;
    private final EventBus bus;
    private final PreparedStatement readEvents;
    private final PreparedStatement removeEvent;
    private final PreparedStatement takeLease;
    private final PreparedStatement readMailbox;
    private final PreparedStatement readMessages;
    private final PreparedStatement readMessage;
    private final PreparedStatement readReference;
    private final PreparedStatement readContent;
    private final PreparedStatement closeHistory;
    private Instant renewLeaseAt = Instant.MIN;

    Announcer(Tables tables, EventBus bus) {
        this.tables = tables;
        this.bus = bus;
        readEvents = tables.prepare("SELECT id, mailbox, user, name, uid, message, purged, writetime(mailbox) AS written FROM reprieve_event LIMIT 1000");
        removeEvent = tables.prepare("DELETE FROM reprieve_event USING TIMESTAMP ? WHERE id = ?");
        takeLease = tables.prepare("UPDATE reprieve_extension USING TTL " + LEASE_SECONDS
            + " SET value = ? WHERE part = 'announcer' AND node = 'lease' IF value IN (null, ?)");
        readMailbox = tables.prepare("SELECT name FROM mailbox WHERE id = ?");
        readMessages = tables.prepare("SELECT * FROM messageidtable WHERE mailboxid = ?");
        readMessage = tables.prepare("SELECT * FROM messageidtable WHERE mailboxid = ? AND uid = ?");
        readReference = tables.prepare("SELECT uid FROM imapuidtable WHERE messageid = ? LIMIT 1");
        readContent = tables.prepare("SELECT messageid FROM messagev3 WHERE messageid = ?");
        closeHistory = tables.prepare("DELETE FROM eventstore USING TIMESTAMP ? WHERE aggregateid = ?");
    }

    void start() {
        tables.repeat("announcer", POLL, this::announceAll);
    }

    private void announceAll() {
        List<Row> rows = tables.rows(readEvents.bind()).collectSortedList(Comparator.comparingLong(row -> row.getUuid("id").timestamp())).block();
        for (Row row : rows) {
            if (!holdsLease()) {
                return;
            }
            try {
                announce(row).then(tables.write(removeEvent.bind(row.getLong("written"), row.getUuid("id")))).block();
            } catch (RuntimeException e) {
                // The others must not wait for it. Reprieve's status shows a row that stays.
                LOGGER.warn("Reprieve's event {} was not announced, and will be tried again: {}", row.getUuid("id"), e.toString());
            }
        }
    }

    /** One node announces at a time, or each event would be sent once for every node. */
    private boolean holdsLease() {
        Instant now = Instant.now();
        if (now.isAfter(renewLeaseAt)) {
            if (!tables.rows(takeLease.bind(Tables.NODE, Tables.NODE)).blockLast().getBoolean("[applied]")) {
                return false;
            }
            renewLeaseAt = now.plusSeconds(LEASE_SECONDS / 2);
        }
        return true;
    }

    private Mono<Void> announce(Row row) {
        return tables.rows(readMailbox.bind(row.getUuid("mailbox")))
            .map(mailbox -> new Place(row, mailbox.getString("name"), true))
            .single(new Place(row, row.getString("name"), false))
            .flatMap(place -> row.isNull("message") ? announceMailbox(place, row.getBoolean("purged")) : announceMessage(place, row));
    }

    private Mono<Void> announceMessage(Place place, Row event) {
        Mono<Void> expunged = Mono.defer(() -> place.expunged(Flux.just(
            metadata(event.getLong("uid"), 0, new Flags(), event.getUuid("message"), null, null))));
        return messages(tables.rows(readMessage.bind(place.id.asUuid(), event.getLong("uid"))))
            .collectList()
            .flatMap(found -> place.exists && !found.isEmpty() ? place.added(Flux.fromIterable(found)) : expunged);
    }

    /** James's cleanup answers a MailboxDeletion by destroying what the mailbox holds, so it gets one only when nothing is left. */
    private Mono<Void> announceMailbox(Place place, boolean purged) {
        Flux<MessageMetaData> messages = messages(tables.rows(readMessages.bind(place.id.asUuid())));
        if (place.exists) {
            return place.dispatch(new MailboxAdded(SESSION, place.user, place.path, place.id, EventId.random())).then(place.added(messages));
        }
        return messages.hasElements().flatMap(retained -> retained || !purged ? place.expunged(messages) : place.deleted());
    }

    /** James's cleanup answers an Expunged by destroying content that imapuidtable does not list. That is for Reprieve to decide. */
    private Mono<Boolean> safeToExpunge(MessageMetaData message) {
        UUID id = UUID.fromString(message.getMessageId().serialize());
        return tables.rows(readReference.bind(id)).hasElements()
            .flatMap(listed -> listed ? Mono.just(true) : tables.rows(readContent.bind(id)).hasElements().map(exists -> !exists));
    }

    private static Flux<MessageMetaData> messages(Flux<Row> index) {
        return index.filter(row -> !row.isNull("messageid")).map(row -> {
            Flags flags = new Flags();
            FLAGS.forEach((column, flag) -> {
                if (row.getBoolean(column)) {
                    flags.add(flag);
                }
            });
            row.getSet("userflags", String.class).forEach(flags::add);
            return metadata(row.getLong("uid"), row.getLong("modseq"), flags, row.getUuid("messageid"), row.getUuid("threadid"), row.getInstant("internaldate"));
        });
    }

    private static MessageMetaData metadata(long uid, long modSeq, Flags flags, UUID message, UUID thread, Instant date) {
        MessageId id = CassandraMessageId.Factory.of(message);
        return new MessageMetaData(MessageUid.of(uid), ModSeq.of(modSeq), flags, 0, date == null ? new Date() : Date.from(date), Optional.empty(),
            id, ThreadId.fromBaseMessageId(thread == null ? id : CassandraMessageId.Factory.of(thread)));
    }

    private static Flux<SortedMap<MessageUid, MessageMetaData>> pages(Flux<MessageMetaData> messages) {
        return messages.buffer(PAGE).map(page -> {
            SortedMap<MessageUid, MessageMetaData> byUid = new TreeMap<>();
            page.forEach(message -> byUid.put(message.getUid(), message));
            return byUid;
        });
    }

    /** The mailbox that a row is about. */
    private final class Place {
        final CassandraId id;
        final Username user;
        final MailboxPath path;
        final boolean exists;

        Place(Row event, String name, boolean exists) {
            this.id = CassandraId.of(event.getUuid("mailbox"));
            this.user = Username.of(event.getString("user"));
            this.path = MailboxPath.forUser(user, name);
            this.exists = exists;
        }

        Mono<Void> added(Flux<MessageMetaData> messages) {
            return pages(messages).concatMap(page -> dispatch(new Added(SESSION, user, path, id, page, EventId.random(), !Added.IS_DELIVERY))).then();
        }

        Mono<Void> expunged(Flux<MessageMetaData> messages) {
            return pages(messages.filterWhen(Announcer.this::safeToExpunge))
                .concatMap(page -> dispatch(new Expunged(SESSION, user, path, id, page, EventId.random())))
                .then();
        }

        Mono<Void> deleted() {
            QuotaRoot root = QuotaRoot.quotaRoot(path.getNamespace() + "&" + user.asString(), user.getDomainPart());
            Event deletion = new MailboxDeletion(SESSION, user, path, MailboxACL.EMPTY, root, QuotaCountUsage.count(0), QuotaSizeUsage.size(0), id, EventId.random());
            // James's cleanup adds to the history of the mailbox's ACL, now or from a queue. That row would outlive the purge.
            long afterCleanup = Instant.now().plus(Duration.ofHours(1)).toEpochMilli() * 1000;
            return tables.write(closeHistory.bind(afterCleanup, id.serialize())).then(dispatch(deletion));
        }

        Mono<Void> dispatch(Event event) {
            return Mono.defer(() -> bus.dispatch(event, new MailboxIdRegistrationKey(id)));
        }
    }
}
