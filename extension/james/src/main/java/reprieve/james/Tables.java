package reprieve.james;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.cql.Row;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.cql.Statement;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * The tables in James's keyspace through which the extension and Reprieve talk. The extension creates
 * them, so it works before Reprieve has ever run. Reprieve reads them in internal/james/store.
 */
final class Tables {
    /** Tells this process from the other James nodes. */
    static final String NODE = UUID.randomUUID().toString();

    private static final Logger LOGGER = LoggerFactory.getLogger(Tables.class);
    private static final Duration HEARTBEAT = Duration.ofSeconds(5);
    private static final Duration SCHEMA_TIMEOUT = Duration.ofMinutes(1);

    // A queue is scanned every second, so its tombstones must go soon. A row that comes back is harmless.
    private static final String QUEUE = " WITH gc_grace_seconds = 600 AND memtable_flush_period_in_ms = 600000";
    private static final Map<String, String> DEFINITIONS = Map.of(
        "reprieve_note", "(id timeuuid PRIMARY KEY, kind text, mailbox timeuuid, user text, name text, uidvalidity bigint,"
            + " messages bigint, bytes bigint, complete boolean, acl frozen<map<text, text>>)" + QUEUE,
        "reprieve_event", "(id timeuuid PRIMARY KEY, mailbox timeuuid, user text, name text, uid bigint, message timeuuid,"
            + " purged boolean)" + QUEUE,
        "reprieve_extension", "(part text, node text, value text, PRIMARY KEY (part, node))");

    private final CqlSession session;

    Tables(CqlSession session) {
        this.session = session;
        DEFINITIONS.forEach(this::create);
    }

    /** Looks first, so that James's role needs no right to create a table that is there. */
    private void create(String table, String definition) {
        String keyspace = session.getKeyspace().orElseThrow().asInternal();
        if (session.execute("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?", keyspace, table).one() == null) {
            session.execute(SimpleStatement.newInstance("CREATE TABLE IF NOT EXISTS " + table + " " + definition).setTimeout(SCHEMA_TIMEOUT));
        }
    }

    PreparedStatement prepare(String cql) {
        return session.prepare(cql);
    }

    Flux<Row> rows(Statement<?> statement) {
        return Flux.defer(() -> session.executeReactive(statement)).cast(Row.class);
    }

    Mono<Void> write(Statement<?> statement) {
        return rows(statement).then();
    }

    /** Says, for as long as James runs, that a part of the extension is loaded. Reprieve's status shows it. */
    void announcePresence(String part, String value) {
        // The row outlives James by a week, and for so long Reprieve keeps its events for James's return.
        PreparedStatement beat = prepare("INSERT INTO reprieve_extension (part, node, value) VALUES (?, ?, ?) USING TTL 604800");
        repeat(part, HEARTBEAT, () -> write(beat.bind(part, NODE, value)).block());
    }

    /** Runs a task now and after each pause, whether or not it failed, until the session is closed. */
    void repeat(String name, Duration pause, Runnable task) {
        ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor(work -> {
            Thread thread = new Thread(work, "reprieve-" + name);
            thread.setDaemon(true);
            return thread;
        });
        timer.scheduleWithFixedDelay(() -> {
            if (session.isClosed()) {
                timer.shutdown();
                return;
            }
            try {
                task.run();
            } catch (RuntimeException e) {
                LOGGER.warn("Reprieve's {} failed, and will try again: {}", name, e.toString());
            }
        }, 0, pause.toMillis(), TimeUnit.MILLISECONDS);
    }
}
