//! A Kafka worker: records of one key in order, many keys at once, and a checkpoint for each
//! partition. Delivery is at least once.

mod poller;

use anyhow::Result;
use creditflow::{Flux, Overflow, Partitions, Ticket, timeout};
use poller::{HandOver, Poller, Record};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Message};
use std::time::Duration;

/// How many records are handled at once.
const CALLS: usize = 16;
/// How far the worker reads past its oldest unfinished record.
const MAX_OPEN: usize = 256;
/// How many fetched records wait before the checkpoint.
const FETCHED: usize = 64;
const GRACE: Duration = Duration::from_secs(30);

/// Gives each record of `topic` to `handle`, until `stop` completes or `handle` fails.
///
/// `config` names at least `bootstrap.servers` and `group.id`.
pub async fn work(
    config: ClientConfig,
    topic: &str,
    stop: impl Future,
    handle: impl AsyncFn(OwnedMessage) -> Result<()>,
) -> Result<()> {
    let (records, fetched) = Flux::channel(FETCHED, Overflow::Wait);
    let (hand_overs, mut requests) = Flux::channel(1, Overflow::Wait);
    let poller = Poller::subscribe(config, topic, hand_overs)?;
    let (store, patience) = (poller.offset_store(), poller.poll_interval() / 2);
    let polling = tokio::task::spawn_blocking(|| poller.run(records));

    let partitions = Partitions::new();
    let job = fetched
        .filter(|record: &Record| record.lease.is_open())
        .err_into::<anyhow::Error>()
        .checkpoint_partitions(
            &partitions,
            MAX_OPEN,
            |record| (record.message.partition(), record.message.offset()),
            move |positions| std::future::ready(store(positions)),
            |records| {
                let key = |(record, _): &(Record, _)| record.order_key();
                records.try_map_by_key(CALLS, key, |item| process(item, &handle))
            },
        )
        .stop_on(stop, GRACE);

    // Both run on one task, so no record is between the filter and the checkpoint at a hand-over.
    let handing_over =
        requests.by_ref().for_each(|request| hand_over(request, &partitions, patience));
    let ended = tokio::select! {
        ended = job.drain() => ended,
        ended = handing_over => ended.map_err(Into::into),
    };
    // The poller now leaves the group, which commits the last positions.
    drop(requests);
    polling.await?.and(ended)
}

async fn process(
    (record, ticket): (Record, Ticket),
    handle: &impl AsyncFn(OwnedMessage) -> Result<()>,
) -> Result<()> {
    // A call that went on after its partition had moved could land behind later ones of its key.
    if let Some(result) = record.lease.ended.run_until_cancelled(handle(record.message)).await {
        result?;
        ticket.done();
    }
    Ok(())
}

/// Lets the records of the leaving partitions finish, so that their next owner repeats none.
async fn hand_over(request: HandOver, partitions: &Partitions<i32, i64>, patience: Duration) {
    let settled = async {
        for (partition, _) in &request.leases {
            partitions.settled(partition).await;
        }
    };
    if !request.is_lost && timeout(patience, settled).await.is_err() {
        eprintln!("calls are stuck, so the next owner of their partitions will repeat them");
    }
    let give_up = |(partition, lease): &(i32, poller::Lease)| {
        let position = partitions.revoke(partition);
        lease.ended.cancel();
        Some((*partition, position?))
    };
    let _ = request.positions.send(request.leases.iter().filter_map(give_up).collect());
}
