import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import javax.tools.ToolProvider;

// For `java`, not the demo: `java Batch.java FOLDER PACKAGE...` compiles each
// FOLDER/PACKAGE/Generated.java, and runs it into FOLDER/PACKAGE/out.
public class Batch {
    public static void main(String[] args) throws Exception {
        Path folder = Path.of(args[0]);
        List<String> packages = List.of(args).subList(1, args.length);
        List<String> options = new ArrayList<>(List.of("-nowarn", "-Xlint:none", "-proc:none"));
        for (String name : packages) options.add(folder.resolve(name).resolve("Generated.java").toString());
        if (ToolProvider.getSystemJavaCompiler().run(null, null, null, options.toArray(new String[0])) != 0) {
            System.exit(1);
        }
        ClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()});
        for (String name : packages) {
            System.setOut(new PrintStream(folder.resolve(name).resolve("out").toFile()));
            ((Runnable) loader.loadClass(name + ".Generated").getConstructor().newInstance()).run();
            System.out.close();
        }
    }
}
