import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.deploy.SparkSubmit;

/** Submit MASTER FILE...: spark-submit once for each file of NUL-ended flags. One JVM saves ten seconds on each. */
public class Submit {
  public static void main(String[] args) throws Exception {
    for (int i = 1; i < args.length; i++) {
      String flags = "--master\0" + args[0] + "\0" + Files.readString(Path.of(args[i]));
      System.err.println("Submitting " + args[i]);
      new SparkSubmit().doSubmit(flags.substring(0, flags.length() - 1).split("\0", -1));
    }
    System.exit(0);
  }
}
