import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import org.apache.catalina.startup.Tomcat;

/** Usage: Application HOST:PORT THREADS. A request waits as if it had asked a database. */
public class Application extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        if (request.getRequestURI().equals("/exec")) {
            Process child = Runtime.getRuntime().exec(new String[] {"echo", "child"});
            child.getInputStream().transferTo(response.getOutputStream());
            return;
        }
        try {
            Thread.sleep(20);
            response.getWriter().print("ok");
        } catch (InterruptedException interrupted) {
            response.sendError(500);
        }
    }

    public static void main(String[] arguments) throws Exception {
        String[] address = arguments[0].split(":");
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(address[1]));
        var connector = tomcat.getConnector();
        connector.setProperty("address", address[0]);
        connector.setProperty("maxThreads", arguments[1]);
        connector.setProperty("minSpareThreads", arguments[1]);
        connector.setProperty("acceptCount", "2048");
        connector.setProperty("maxKeepAliveRequests", "-1");
        var context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "application", new Application());
        context.addServletMappingDecoded("/*", "application");
        tomcat.start();
        System.out.println("serving");
        Thread.currentThread().join();
    }
}
