import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import org.apache.kafka.admin.AdminUtils;
import org.apache.kafka.admin.BrokerMetadata;

/** Kafka 3.9's replica placement. A line is: partitions, replicas, start, first partition, then id or id:rack. */
public class Classic {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] field = line.split(" ");
            var brokers = new ArrayList<BrokerMetadata>();
            for (int index = 4; index < field.length; index++) {
                String[] part = field[index].split(":");
                brokers.add(new BrokerMetadata(Integer.parseInt(part[0]), Optional.ofNullable(part.length > 1 ? part[1] : null)));
            }
            int[] number = Arrays.stream(field, 0, 4).mapToInt(Integer::parseInt).toArray();
            System.out.println(new TreeMap<>(AdminUtils.assignReplicasToBrokers(brokers, number[0], number[1], number[2], number[3])).values());
        }
    }
}
