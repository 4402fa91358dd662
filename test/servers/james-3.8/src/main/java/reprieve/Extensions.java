package reprieve;

import com.google.inject.AbstractModule;
import com.google.inject.Injector;
import com.google.inject.multibindings.Multibinder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.james.events.EventListener;
import org.apache.james.filesystem.api.FileSystem;
import org.apache.james.modules.mailbox.MailboxListenersLoaderImpl;
import org.apache.james.modules.mailbox.PreDeletionHookModule;
import org.apache.james.server.core.configuration.Configuration;
import org.apache.james.server.core.configuration.ConfigurationProvider;
import org.apache.james.server.core.configuration.FileConfigurationProvider;
import org.apache.james.server.core.filesystem.FileSystemImpl;
import org.apache.james.utils.ExtensionConfiguration;

/** Installs a jar as an operator does, in extensions-jars and conf/listeners.xml, and has James's own loaders find it. */
final class Extensions extends AbstractModule {
    private final Configuration configuration;

    /** An empty jar means none. */
    Extensions(String jar, String listeners) throws IOException {
        Path home = forNow(Files.createTempDirectory("james"));
        Path conf = forNow(Files.createDirectory(home.resolve("conf")));
        if (jar.isEmpty()) {
            forNow(Files.writeString(conf.resolve("listeners.xml"), "<listeners/>"));
        } else {
            Path jars = forNow(Files.createDirectory(home.resolve("extensions-jars")));
            forNow(Files.copy(Path.of(jar), jars.resolve("extension.jar")));
            forNow(Files.copy(Path.of(listeners), conf.resolve("listeners.xml")));
        }
        configuration = Configuration.builder().workingDirectory(home.toFile()).build();
    }

    private static Path forNow(Path path) {
        path.toFile().deleteOnExit();
        return path;
    }

    @Override
    protected void configure() {
        FileSystem files = new FileSystemImpl(configuration.directories());
        bind(FileSystem.class).toInstance(files);
        bind(ConfigurationProvider.class).toInstance(new FileConfigurationProvider(files, configuration));
        bind(ExtensionConfiguration.class).toInstance(ExtensionConfiguration.DEFAULT);
        Multibinder.newSetBinder(binder(), EventListener.GroupEventListener.class);
        Multibinder.newSetBinder(binder(), EventListener.ReactiveGroupEventListener.class);
        install(new PreDeletionHookModule());
    }

    static void loadListeners(Injector james) throws Exception {
        james.getInstance(MailboxListenersLoaderImpl.class).configure(james.getInstance(ConfigurationProvider.class).getConfiguration("listeners"));
    }
}
