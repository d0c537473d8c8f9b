import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;

/** A line protocol with a thread for each connection. */
public final class Server {
    private static ServerSocket listener;

    public static void main(String[] arguments) throws Exception {
        List<Thread> threads = new ArrayList<>();
        listener = listen(Integer.parseInt(arguments[0]));
        System.out.println("listening");
        try {
            while (true) {
                Socket client = listener.accept();
                Thread thread = new Thread(() -> serve(client));
                thread.start();
                threads.add(thread);
            }
        } catch (SocketException closed) {
            for (Thread thread : threads) {
                thread.join();
            }
        }
        System.out.println("stopped");
    }

    private static ServerSocket listen(int port) throws IOException {
        return new ServerSocket(port, 1024, InetAddress.getLoopbackAddress());
    }

    private static void serve(Socket client) {
        try (client) {
            var requests = new BufferedReader(new InputStreamReader(client.getInputStream()));
            var replies = new PrintWriter(client.getOutputStream(), true);
            for (String line; (line = requests.readLine()) != null;) {
                replies.println(answer(line.split(" ")));
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static String answer(String[] words) throws Exception {
        return switch (words[0]) {
            case "sum" -> sum(Integer.parseInt(words[1]));
            case "overflow" -> overflow();
            case "collect" -> collect();
            case "spawn" -> spawn(words[1]);
            case "unaccept" -> closeWhileAccepting();
            case "stop" -> {
                listener.close();
                yield "stopping";
            }
            default -> "unknown";
        };
    }

    /** Boxed numbers keep the collector busy. */
    private static String sum(int count) {
        List<Long> numbers = new ArrayList<>();
        for (long i = 0; i < count; i++) {
            numbers.add(i);
        }
        return Long.toString(numbers.stream().mapToLong(Long::longValue).sum());
    }

    private static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    private static String overflow() {
        try {
            return "reached " + descend(0);
        } catch (StackOverflowError expected) {
            return "overflowed";
        }
    }

    private static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
                .filter(collector -> collector.getName().startsWith("G1"))
                .mapToLong(GarbageCollectorMXBean::getCollectionCount)
                .sum();
    }

    private static String collect() {
        long before = collections();
        System.gc();
        return collections() > before ? "G1 collected" : "nothing collected";
    }

    private static String spawn(String word) throws Exception {
        Process child = new ProcessBuilder("echo", word).start();
        String said = new String(child.getInputStream().readAllBytes()).strip();
        return child.waitFor() == 0 ? "child said " + said : "child failed";
    }

    private static String closeWhileAccepting() throws Exception {
        ServerSocket socket = listen(0);
        FutureTask<String> outcome = new FutureTask<>(() -> {
            try {
                return "accepted " + socket.accept();
            } catch (SocketException closed) {
                return closed.getMessage();
            }
        });
        Thread acceptor = new Thread(outcome);
        acceptor.start();
        while (!isInAccept(acceptor)) {
            Thread.sleep(5);
        }
        Thread.sleep(20);
        socket.close();
        return outcome.get();
    }

    private static boolean isInAccept(Thread thread) {
        StackTraceElement[] frames = thread.getStackTrace();
        return frames.length > 0 && frames[0].isNativeMethod()
                && frames[0].getMethodName().equals("accept");
    }
}
