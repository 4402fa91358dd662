import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Partitioning;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.transforms.UnknownTransform;
import org.apache.iceberg.util.PropertyUtil;
import org.apache.iceberg.view.ViewMetadata;
import org.apache.iceberg.view.ViewMetadataParser;

/** Reads lines of "table JSON" or "view JSON", and answers each with "ok" or the reason why Iceberg cannot use it. */
public class Load {
  public static void main(String[] args) throws Exception {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      String[] parts = line.split(" ", 2);
      try {
        if (parts[0].equals("view")) {
          useView(ViewMetadataParser.fromJson(parts[1]));
        } else {
          useTable(TableMetadataParser.fromJson(parts[1]));
        }
        System.out.println("ok");
      } catch (RuntimeException e) {
        System.out.println(e.toString().replaceAll("\\s", " "));
      }
    }
  }

  static void useView(ViewMetadata view) {
    view.schema();
    ViewMetadata.buildFrom(view).build();
    PropertyUtil.validateCommitProperties(view.properties());
  }

  /** Does what an engine does before it reads or commits. */
  static void useTable(TableMetadata table) {
    TableMetadataParser.toJson(TableMetadata.buildFrom(table).setLocation("s3://elsewhere").build());
    PropertyUtil.validateCommitProperties(table.properties());
    NameMappingParser.fromJson(table.property("schema.name-mapping.default", "[]"));
    // The specification allows transforms that a reader does not know, but Java has no type for their values.
    if (table.specs().stream().map(PartitionSpec::fields).flatMap(f -> f.stream()).noneMatch(f -> f.transform() instanceof UnknownTransform)) {
      Partitioning.partitionType(new BaseTable(new StaticTableOperations(table, null, null), "t"));
    }
  }
}
