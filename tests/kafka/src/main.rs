//! Prints the records of a topic until Ctrl-C or SIGTERM. Start several to share the partitions.

#[path = "../../../examples/signals/mod.rs"]
mod signals;

use anyhow::{Result, bail};
use rdkafka::{ClientConfig, Message};
use std::io::Write;

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [brokers, group, topic] = &args[..] else {
        bail!("usage: creditflow-kafka HOST:PORT GROUP TOPIC");
    };
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", group);
    config.set("group.protocol", "consumer").set("auto.offset.reset", "earliest");

    creditflow_kafka::work(config, topic, signals::stop()?, async |record| {
        let [key, value] = [record.key(), record.payload()].map(Option::unwrap_or_default);
        Ok(writeln!(std::io::stdout(), "{} {}", key.escape_ascii(), value.escape_ascii())?)
    })
    .await
}
