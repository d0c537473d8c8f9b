// Usage: server HOST:PORT. A blocking thread for each connection. Requests allocate and share a
// lock, and now and then catch a fault or run a command.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

class Server
{
    static readonly Dictionary<long, byte[]> cache = new();
    static long requests;
    static volatile string nothing = null;

    static bool Work(long number)
    {
        var block = new byte[8192];
        bool good = true;
        Array.Fill(block, (byte)number);
        lock (cache)
        {
            if (cache.TryGetValue(number % 2000, out var old))
                good = old[0] == old[^1];
            cache[number % 2000] = block;
        }
        if (number % 500 == 0)
        {
            try { good = nothing.Length < 0; }
            catch (NullReferenceException) { }
        }
        if (number % 20000 == 1)
        {
            using var child = Process.Start("/bin/true");
            child.WaitForExit();
            good &= child.ExitCode == 0;
        }
        return good;
    }

    static void Serve(Socket client)
    {
        var buffer = new byte[4096];
        try
        {
            while (client.Receive(buffer) > 0)
            {
                string body = Work(Interlocked.Increment(ref requests)) ? "ok" : "no";
                client.Send(Encoding.ASCII.GetBytes(
                    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + body));
            }
        }
        catch (SocketException) { } // the load ends with a reset
        client.Close();
    }

    static void Main(string[] arguments)
    {
        using var stop = PosixSignalRegistration.Create(PosixSignal.SIGTERM, signal =>
        {
            signal.Cancel = true;
            Environment.Exit(0);
        });
        var listener = new TcpListener(IPEndPoint.Parse(arguments[0]));
        listener.Start(4096);
        while (true)
        {
            var client = listener.AcceptSocket();
            new Thread(() => Serve(client)) { IsBackground = true }.Start();
        }
    }
}
