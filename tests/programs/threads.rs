//! The standard library's threads, locks, channels, sockets and panics.
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{mpsc, Barrier, Mutex};
use std::time::Duration;
use std::{io, panic, thread};

fn count_under_lock() -> u32 {
    let counter = Mutex::new(0);
    let everyone = Barrier::new(200);
    thread::scope(|scope| {
        for _ in 0..200 {
            scope.spawn(|| {
                everyone.wait();
                for _ in 0..1000 {
                    *counter.lock().unwrap() += 1;
                }
                thread::park_timeout(Duration::from_millis(5));
            });
        }
    });
    counter.into_inner().unwrap()
}

fn converse(mut stream: TcpStream, echoes: mpsc::SyncSender<bool>) {
    let mut replies = BufReader::new(stream.try_clone().unwrap()).lines();
    for turn in 0..50 {
        let line = format!("{:?} {}", thread::current().id(), turn);
        stream.write_all(format!("{}\n", line).as_bytes()).unwrap();
        echoes.send(replies.next().unwrap().unwrap() == line).unwrap();
    }
}

fn echo() -> usize {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, receiver) = mpsc::sync_channel(4);
    for _ in 0..200 {
        let echoes = sender.clone();
        thread::spawn(move || converse(TcpStream::connect(address).unwrap(), echoes));
        let (stream, _) = listener.accept().unwrap();
        thread::spawn(move || io::copy(&mut &stream, &mut &stream).unwrap());
    }
    drop(sender);
    receiver.iter().filter(|&same| same).count()
}

fn count_panics() -> usize {
    panic::set_hook(Box::new(|_| {}));
    let threads: Vec<_> = (0..100)
        .map(|number| {
            let builder = thread::Builder::new().name(format!("worker {}", number));
            let name = || std::fs::read_to_string("/proc/thread-self/comm").unwrap();
            builder.spawn(move || panic::panic_any(name())).unwrap()
        })
        .collect();
    let outcomes = threads.into_iter().map(|thread| thread.join().map(|_: ()| ()).unwrap_err());
    outcomes
        .enumerate()
        .filter(|(number, name)| name.downcast_ref() == Some(&format!("worker {}\n", number)))
        .count()
}

fn main() {
    println!("counter {}", count_under_lock());
    println!("echoed {}", echo());
    println!("panics {}", count_panics());
}
