import io.fabric8.kubernetes.api.model.ConfigMap;
import io.fabric8.kubernetes.api.model.ConfigMapBuilder;
import io.fabric8.kubernetes.api.model.GenericKubernetesResource;
import io.fabric8.kubernetes.api.model.HasMetadata;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.Watcher;
import io.fabric8.kubernetes.client.WatcherException;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Does what Java programs do with fabric8, and prints what it sees. test_fabric8.py judges that. */
public class Fabric8 {
  static final BlockingQueue<String> events = new LinkedBlockingQueue<>();

  public static void main(String[] arguments) throws Exception {
    try (KubernetesClient client = new KubernetesClientBuilder().build()) {
      watch(client);
      inform(client);
      logs(client);
      exec(client);
      forward(client);
    }
  }

  static void watch(KubernetesClient client) throws Exception {
    var maps = client.configMaps();
    try (var watch = maps.withLabel("watched").watch(new Recorder<ConfigMap>())) {
      maps.resource(configMap()).create();
      maps.withName("a").delete();
      printEvents("watch", 2);
    }
    var sleds = client.genericKubernetesResources("example.test/v1", "Sled");
    try (var watch = sleds.watch(new Recorder<GenericKubernetesResource>())) {
      printEvents("custom watch", 1);
    }
  }

  static void inform(KubernetesClient client) throws Exception {
    var handler =
        new ResourceEventHandler<ConfigMap>() {
          public void onAdd(ConfigMap map) {
            events.add("add");
          }

          public void onUpdate(ConfigMap old, ConfigMap map) {
            events.add("update " + map.getData());
          }

          public void onDelete(ConfigMap map, boolean wasMissed) {
            events.add("delete");
          }
        };
    var maps = client.configMaps();
    maps.resource(configMap()).create();
    try (var informer = maps.withLabel("watched").inform(handler)) {
      maps.withName("a").edit(map -> new ConfigMapBuilder(map).addToData("k", "v").build());
      maps.withName("a").delete();
      printEvents("informer", 3);
    }
  }

  static void logs(KubernetesClient client) throws Exception {
    var pod = client.pods().withName("process");
    pod.waitUntilReady(5, TimeUnit.MINUTES);
    try (var log = pod.watchLog()) {
      System.out.println("log: " + new BufferedReader(new InputStreamReader(log.getOutput())).readLine());
    }
  }

  static void exec(KubernetesClient client) throws Exception {
    var pod = client.pods().withName("process");
    var output = new ByteArrayOutputStream();
    try (var exec = pod.redirectingInput().writingOutput(output).exec("sh", "-c", "read a; printf $a; exit 3")) {
      exec.getInput().write("typed\n".getBytes());
      exec.getInput().flush();
      System.out.println("exec: " + exec.exitCode().get() + " " + output);
    }
    // An upload ends its command's input by closing the WebSocket.
    Path original = Files.write(Path.of("original"), new byte[1 << 20]);
    Path copy = Path.of("copy").toAbsolutePath();
    System.out.println("upload: " + pod.file(copy.toString()).upload(original) + " " + Files.size(copy));
  }

  static void forward(KubernetesClient client) throws Exception {
    var loopback = InetAddress.getLoopbackAddress();
    try (var forward = client.pods().withName("simulated").portForward(80, loopback, 0);
        var socket = new Socket(loopback, forward.getLocalPort())) {
      socket.getOutputStream().write("GET / HTTP/1.0\r\n\r\n".getBytes());
      String status = new BufferedReader(new InputStreamReader(socket.getInputStream())).readLine();
      System.out.println("port-forward: " + status.split(" ")[1]);
    }
  }

  static ConfigMap configMap() {
    return new ConfigMapBuilder().withNewMetadata().withName("a").addToLabels("watched", "").endMetadata().build();
  }

  static void printEvents(String source, int count) throws InterruptedException {
    for (int i = 0; i < count; i++) {
      System.out.println(source + ": " + events.take());
    }
  }

  static class Recorder<T extends HasMetadata> implements Watcher<T> {
    public void eventReceived(Action action, T object) {
      events.add(action + " " + object.getMetadata().getName());
    }

    public void onClose(WatcherException cause) {
      events.add("broken: " + cause);
    }
  }
}
