// Usage: server HOST:PORT. Its handler blocks in C, so Go makes a thread for each request.
package main

// long work(long number);
import "C"

import (
	"context"
	"net/http"
	_ "net/http/pprof"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var garbage []byte
var requests atomic.Int64

//export twice
func twice(number C.long) C.long {
	garbage = make([]byte, 4096)
	return 2 * number
}

func answer(writer http.ResponseWriter, _ *http.Request) {
	number := requests.Add(1)
	good := int64(C.work(C.long(number))) == 2*number
	if number%2000 == 0 {
		good = good && exec.Command("/bin/true").Run() == nil
	}
	if good {
		writer.Write([]byte("ok"))
	}
}

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	http.HandleFunc("/", answer)
	server := &http.Server{Addr: os.Args[1]}
	go server.ListenAndServe()
	<-stop
	server.Shutdown(context.Background())
}
