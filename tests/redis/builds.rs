//! A program of its own, built with the features that the manual names.

use crate::Server;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const PROGRAM: &str = r#"
use creditflow::redis::{Redis, RedisError};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), RedisError> {
    let jobs = Redis::open(std::env::args().nth(1).unwrap())?.stream("jobs");
    jobs.consumer("workers", "a").flux().take(3).for_each(async |job| job.ack()).await
}
"#;

/// Writes the program with the dependencies from the manual's section on TLS.
fn write_program() -> PathBuf {
    let manual = include_str!("../../docs/redis.md");
    let (_, rest) = manual.split_once("## TLS").unwrap().1.split_once("```toml").unwrap();
    let dependencies = rest.split_once("```").unwrap().0;
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tls-program");
    let manifest = format!(
        "[package]\nname = 'program'\nedition = '2024'\n[workspace]\n\
         [patch.crates-io]\ncreditflow = {{ path = '{ROOT}' }}\n{dependencies}\
         tokio = {{ version = '1', features = ['macros'] }}\n"
    );
    std::fs::create_dir_all(dir.join("src")).unwrap();
    std::fs::write(dir.join("Cargo.toml"), manifest).unwrap();
    std::fs::write(dir.join("src/main.rs"), PROGRAM).unwrap();
    std::fs::copy(Path::new(ROOT).join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    dir
}

fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[test]
fn tls_works_as_the_manual_says_and_only_the_chosen_runtime_is_built() {
    let program = write_program();
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).current_dir(&program).env("CARGO_TARGET_DIR", program.join("target"));
        succeed(&mut cargo)
    };
    cargo(&["build"]);
    let crates = cargo(&["tree", "--prefix", "none"]);
    assert!(!crates.contains("smol") && !crates.contains("async-io"), "{crates}");

    let server = Server::start();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    succeed(Command::new("openssl").args(request.split_whitespace()).current_dir(&server.dir));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    server.run::<()>("CONFIG SET tls-cert-file cert.pem tls-key-file key.pem tls-auth-clients no");
    server.run::<()>(&format!("CONFIG SET tls-port {port}"));
    server.add(0..3);

    let mut worker = Command::new(program.join("target/debug/program"));
    worker.arg(format!("rediss://127.0.0.1:{port}"));
    let untrusted = worker.output().unwrap();
    assert!(String::from_utf8_lossy(&untrusted.stderr).contains("certificate"), "{untrusted:?}");
    succeed(worker.env("SSL_CERT_FILE", server.dir.join("cert.pem")));
    assert_eq!((server.lag(), server.pending()), (0, 0));
}
