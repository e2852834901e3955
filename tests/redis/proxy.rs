//! One address in front of a test's servers, with a link that can be slow.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;
use std::time::Duration;

pub struct Proxy {
    port: u16,
    /// The port that new connections go to, or 0 once the proxy is dropped.
    target: Arc<AtomicU16>,
}

impl Proxy {
    /// Each direction of each connection carries at most `bytes_per_second`.
    pub fn start(target: u16, bytes_per_second: f64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = Self { port, target: Arc::new(target.into()) };
        let target = proxy.target.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let port @ 1.. = target.load(Ordering::Relaxed) else { return };
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
                for (from, to) in [(client, server), back] {
                    thread::spawn(move || copy(from, to, bytes_per_second));
                }
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Connections that are open stay with their server.
    pub fn point_at(&self, port: u16) {
        self.target.store(port, Ordering::Relaxed);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.point_at(0);
        let _ends_the_accept = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, bytes_per_second: f64) {
    let mut buffer = vec![0; 1 << 16];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(Duration::from_secs_f64(length as f64 / bytes_per_second));
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
