import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;

/** Runs a DumpLogSegments class once for each line of tab-separated arguments, and reports its exit code and stdout. */
public class Dumps {
    public static void main(String[] args) throws Exception {
        Method tool = Class.forName(args[0]).getMethod("main", String[].class);
        DataOutputStream results = new DataOutputStream(System.out);
        ByteArrayOutputStream captured = new ByteArrayOutputStream();
        System.setOut(new PrintStream(captured, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(OutputStream.nullOutputStream()));
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        int done = 0;
        for (String job; (job = jobs.readLine()) != null; ) {
            int exitCode = 0;
            try {
                tool.invoke(null, (Object) job.split("\t", -1));
            } catch (InvocationTargetException thrown) {
                exitCode = 1;
            }
            results.writeInt(exitCode);
            results.writeInt(captured.size());
            captured.writeTo(results);
            captured.reset();
            // The tool leaves files open and mapped.
            if (++done % 500 == 0) System.gc();
        }
        results.flush();
    }
}
