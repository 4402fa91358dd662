package reprieve.james;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.cql.BoundStatementBuilder;
import com.datastax.oss.driver.api.core.cql.ColumnDefinition;
import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.cql.Row;
import com.datastax.oss.driver.api.core.uuid.Uuids;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import javax.inject.Inject;
import org.apache.james.mailbox.MetadataWithMailboxId;
import org.apache.james.mailbox.extension.PreDeletionHook;
import org.reactivestreams.Publisher;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * Pins messages before James deletes them: copies their two index rows to a mailbox id that does not
 * exist, and leaves a note for Reprieve. James takes a pin for one more copy, so it keeps the content,
 * and shows it to nobody. The hook decides nothing, and talks only to Cassandra.
 */
public final class PinHook implements PreDeletionHook {
    /** The system property that says what happens to a deletion that cannot be pinned: refuse, or delete. */
    private static final String ON_FAILURE = "reprieve.pin.failure";

    private static final Logger LOGGER = LoggerFactory.getLogger(PinHook.class);
    private static final int PAGE = 500;
    private static final int CONCURRENCY = 32;
    /** More than James takes to list the messages of a deletion, before it calls the hook. */
    private static final Duration LISTING = Duration.ofMinutes(1);

    private final Tables tables;
    private final PreparedStatement readMailbox;
    private final PreparedStatement readByMessage;
    private final PreparedStatement readByMailbox;
    private final PreparedStatement readNewest;
    private final PreparedStatement writeByMessage;
    private final PreparedStatement writeByMailbox;
    private final PreparedStatement writeNote;

    @Inject
    public PinHook(CqlSession session) {
        String onFailure = onFailure();
        tables = new Tables(session);
        readMailbox = tables.prepare("SELECT mailboxbase.user AS user, name, uidvalidity FROM mailbox WHERE id = ?");
        readByMessage = tables.prepare("SELECT * FROM imapuidtable WHERE messageid = ? AND mailboxid = ?");
        readByMailbox = tables.prepare("SELECT * FROM messageidtable WHERE mailboxid = ?");
        readNewest = tables.prepare("SELECT messageid, writetime(messageid) AS written FROM messageidtable WHERE mailboxid = ? ORDER BY uid DESC LIMIT " + PAGE);
        writeByMessage = prepareInsert("imapuidtable", readByMessage);
        writeByMailbox = prepareInsert("messageidtable", readByMailbox);
        writeNote = tables.prepare("INSERT INTO reprieve_note (id, kind, mailbox, user, name, uidvalidity, messages, bytes, complete)"
            + " VALUES (?, 'pin', ?, ?, ?, ?, ?, ?, ?)");
        tables.announcePresence("hook", onFailure);
    }

    private static String onFailure() {
        String value = System.getProperty(ON_FAILURE, "refuse").strip().toLowerCase(Locale.ROOT);
        if (!Set.of("refuse", "delete").contains(value)) {
            throw new IllegalArgumentException(ON_FAILURE + " is \"" + value + "\": set it to refuse or delete");
        }
        return value;
    }

    /** Takes the columns from the table, since they differ between releases. */
    private PreparedStatement prepareInsert(String table, PreparedStatement selectAll) {
        List<String> columns = new ArrayList<>();
        selectAll.getResultSetDefinitions().forEach(column -> columns.add(column.getName().asCql(true)));
        return tables.prepare("INSERT INTO " + table + " (" + String.join(", ", columns) + ") VALUES ("
            + String.join(", ", Collections.nCopies(columns.size(), "?")) + ")");
    }

    @Override
    public Publisher<Void> notifyDelete(DeleteOperation operation) {
        Map<UUID, List<MetadataWithMailboxId>> byMailbox = operation.getDeletionMetadataList().stream()
            .collect(Collectors.groupingBy(message -> UUID.fromString(message.getMailboxId().serialize())));
        return Flux.fromIterable(byMailbox.entrySet())
            .concatMap(entry -> pin(entry.getKey(), entry.getValue()).onErrorResume(cause -> failed(entry.getKey(), cause)))
            .then();
    }

    private static Mono<Void> failed(UUID mailbox, Throwable cause) {
        if (onFailure().equals("delete")) {
            LOGGER.error("Mail in mailbox {} could not be pinned for Reprieve, and is deleted for good", mailbox, cause);
            return Mono.empty();
        }
        return Mono.error(new IllegalStateException("Mail in mailbox " + mailbox + " could not be pinned for Reprieve, so it is not deleted", cause));
    }

    private Mono<Void> pin(UUID mailbox, List<MetadataWithMailboxId> messages) {
        return tables.rows(readMailbox.bind(mailbox))
            .singleOrEmpty()
            .switchIfEmpty(Mono.error(() -> new IllegalStateException("the mailbox does not exist")))
            .flatMap(row -> new Pin(mailbox, row, messages).write());
    }

    /** The messages that one deletion takes from one mailbox. */
    private final class Pin {
        private final UUID id = Uuids.timeBased();
        private final UUID mailbox;
        private final Row mailboxRow;
        private final List<MetadataWithMailboxId> messages;
        /** The messages that imapuidtable does not list in the mailbox. */
        private final Set<UUID> unlisted = ConcurrentHashMap.newKeySet();

        Pin(UUID mailbox, Row mailboxRow, List<MetadataWithMailboxId> messages) {
            this.mailbox = mailbox;
            this.mailboxRow = mailboxRow;
            this.messages = messages;
        }

        /** The note goes before each page, so no row is ever without one, and its age shows whether the hook still runs. */
        Mono<Void> write() {
            Set<UUID> ids = new LinkedHashSet<>();
            messages.forEach(message -> ids.add(UUID.fromString(message.getMessageId().serialize())));
            return Flux.fromIterable(ids)
                .buffer(PAGE)
                .concatMap(page -> note(false).thenMany(Flux.fromIterable(page).flatMap(this::copyListed, CONCURRENCY)))
                .then(Mono.defer(this::copyUnlisted))
                .then(Mono.defer(() -> copyArrivals(ids)))
                .then(Mono.defer(() -> note(true)));
        }

        private Mono<Void> note(boolean complete) {
            return tables.write(writeNote.bind(id, mailbox, mailboxRow.getString("user"), mailboxRow.getString("name"),
                mailboxRow.getLong("uidvalidity"), (long) messages.size(), messages.stream().mapToLong(MetadataWithMailboxId::getSize).sum(), complete));
        }

        /** The hook is not told the UID, so it pins each that the message has in the mailbox. */
        private Flux<Void> copyListed(UUID message) {
            return tables.rows(readByMessage.bind(message, mailbox))
                .switchIfEmpty(Mono.fromRunnable(() -> unlisted.add(message)))
                .concatMap(this::copy);
        }

        /** When James expunges one of two copies in a mailbox, it takes both out of imapuidtable. */
        private Mono<Void> copyUnlisted() {
            if (unlisted.isEmpty()) {
                return Mono.empty();
            }
            return tables.rows(readByMailbox.bind(mailbox))
                .filter(row -> !row.isNull("messageid") && unlisted.contains(row.getUuid("messageid")))
                .flatMap(this::copy, CONCURRENCY)
                .then();
        }

        /**
         * If this is the deletion of a mailbox, James will also destroy what has arrived since it listed the messages,
         * which for a large one is seconds ago. If it is not, Reprieve finds those still in place, and lets them go.
         */
        private Mono<Void> copyArrivals(Set<UUID> pinned) {
            if (messages.size() <= PAGE) {
                return Mono.empty();
            }
            long since = (Uuids.unixTimestamp(id) - LISTING.toMillis()) * 1000;
            return tables.rows(readNewest.bind(mailbox))
                .filter(row -> !row.isNull("messageid") && row.getLong("written") > since && !pinned.contains(row.getUuid("messageid")))
                .flatMap(row -> copyListed(row.getUuid("messageid")), CONCURRENCY)
                .then();
        }

        /** The row by mailbox goes first, since only it leads to the other. */
        private Mono<Void> copy(Row row) {
            return insert(writeByMailbox, row).then(insert(writeByMessage, row));
        }

        private Mono<Void> insert(PreparedStatement insert, Row row) {
            BoundStatementBuilder values = insert.boundStatementBuilder();
            for (ColumnDefinition column : insert.getVariableDefinitions()) {
                // A null is left unset, or it would be a tombstone.
                if (row.getColumnDefinitions().contains(column.getName()) && !row.isNull(column.getName())) {
                    values = values.setBytesUnsafe(column.getName(), row.getBytesUnsafe(column.getName()));
                }
            }
            // Both rows get one timestamp, so that Reprieve can remove just what it has seen.
            return tables.write(values.setUuid("mailboxid", id).setQueryTimestamp(Uuids.unixTimestamp(id) * 1000).build());
        }
    }
}
