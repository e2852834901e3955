//! The thread that polls Kafka. It goes on under backpressure, since a consumer that stops polling
//! is evicted from its group.

use anyhow::{Context, Result};
use creditflow::{Emitter, rt, timeout};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_millis(50);
/// A pause discards all that librdkafka has fetched, so a short wait for room does not cause one.
const PAUSE_AFTER: Duration = Duration::from_millis(200);

/// The offset of the last finished record in each partition.
pub type Positions = Vec<(i32, i64)>;

pub struct Record {
    pub message: OwnedMessage,
    pub lease: Lease,
}

impl Record {
    /// Kafka orders a key only within its partition. Records without a key need no order.
    pub fn order_key(&self) -> (i32, Result<Vec<u8>, i64>) {
        let message = &self.message;
        (message.partition(), message.key().map(Vec::from).ok_or(message.offset()))
    }
}

/// One assignment of a partition to this worker.
#[derive(Clone, Default)]
pub struct Lease {
    /// Set when the hand-over begins. No more records are taken in.
    closing: Arc<AtomicBool>,
    /// Cancelled when the hand-over is done. Calls that still run are dropped.
    pub ended: CancellationToken,
}

impl Lease {
    pub fn is_open(&self) -> bool {
        !self.closing.load(Ordering::Relaxed)
    }
}

/// Asks the worker to give up partitions, and to answer with how far it got in each.
pub struct HandOver {
    pub leases: Vec<(i32, Lease)>,
    /// The group has given them to others already, so there is no time to finish anything.
    pub is_lost: bool,
    pub positions: mpsc::Sender<Positions>,
}

struct Member {
    topic: String,
    leases: Mutex<HashMap<i32, Lease>>,
    hand_overs: Emitter<HandOver>,
}

impl ClientContext for Member {}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(leaving) = rebalance
            && let Err(error) = self.give_up(consumer, leaving)
        {
            eprintln!("the hand-over failed, so some records will be repeated: {error}");
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        if let Err(error) = result
            && offsets.elements().iter().any(|entry| matches!(entry.offset(), Offset::Offset(_)))
        {
            eprintln!("{error}");
        }
    }
}

impl Member {
    /// Blocks until the worker has let go. librdkafka then commits, and only then frees the partitions.
    fn give_up(&self, consumer: &BaseConsumer<Self>, leaving: &TopicPartitionList) -> Result<()> {
        let close = |partition| {
            let lease = self.leases.lock().unwrap().remove(&partition)?;
            lease.closing.store(true, Ordering::Relaxed);
            Some((partition, lease))
        };
        let leases = leaving.elements().iter().filter_map(|at| close(at.partition())).collect();
        let (positions, answer) = mpsc::channel();
        let request = HandOver { leases, is_lost: consumer.assignment_lost(), positions };
        // A worker that has ended gives no answer. It has stored its positions already.
        drop(self.hand_overs.submit_blocking(request));
        let positions = answer.recv().unwrap_or_default();
        // A pause would outlive the assignment, and still hold if the partition came back.
        consumer.resume(leaving)?;
        store(consumer, positions)
    }
}

/// Leaves the positions for librdkafka to commit: on a timer, at a revocation and when it closes.
fn store(consumer: &BaseConsumer<Member>, positions: Positions) -> Result<()> {
    for (partition, offset) in positions {
        let mut next = TopicPartitionList::new();
        next.add_partition_offset(
            &consumer.context().topic,
            partition,
            Offset::Offset(offset + 1),
        )?;
        consumer.store_offsets(&next)?;
    }
    Ok(())
}

pub struct Poller {
    consumer: Arc<BaseConsumer<Member>>,
    poll_interval: Duration,
}

impl Poller {
    pub fn subscribe(
        mut config: ClientConfig,
        topic: &str,
        hand_overs: Emitter<HandOver>,
    ) -> Result<Self> {
        // By default librdkafka stores an offset as soon as it has handed the record out.
        config.set("enable.auto.offset.store", "false").set("enable.auto.commit", "true");
        let millis = config.create_native_config()?.get("max.poll.interval.ms")?.parse()?;
        let member = Member { topic: topic.into(), leases: Mutex::default(), hand_overs };
        let consumer: BaseConsumer<_> = config.create_with_context(member)?;
        consumer.subscribe(&[topic])?;
        Ok(Self { consumer: Arc::new(consumer), poll_interval: Duration::from_millis(millis) })
    }

    /// The longest that the group allows between two polls.
    pub fn poll_interval(&self) -> Duration {
        self.poll_interval
    }

    pub fn offset_store(&self) -> impl Fn(Positions) -> Result<()> + use<> {
        let consumer = self.consumer.clone();
        move |positions| store(&consumer, positions)
    }

    /// Polls until the worker drops its end of the hand-overs, which is after its last call.
    pub fn run(self, records: Emitter<Record>) -> Result<()> {
        let (consumer, member) = (&self.consumer, self.consumer.context());
        let mut is_paused = false;
        while !member.hand_overs.is_cancelled() {
            let room =
                rt::block_on(timeout(PAUSE_AFTER, records.reserve())).ok().and_then(Result::ok);
            if room.is_none() {
                // Each turn, because the last poll may have brought new partitions.
                consumer.pause(&consumer.assignment()?)?;
            } else if is_paused {
                consumer.resume(&consumer.assignment()?)?;
            }
            is_paused = room.is_none();

            match consumer.poll(POLL) {
                None => {}
                Some(Ok(message)) => {
                    let mut leases = member.leases.lock().unwrap();
                    let lease = leases.entry(message.partition()).or_default().clone();
                    let room = room.context("a paused partition gave a record")?;
                    // It is refused only after a stop, and is then read again by the next owner.
                    let _ = room.submit(Record { message: message.detach(), lease });
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(error.into());
                }
                // librdkafka tries again by itself.
                Some(Err(error)) => eprintln!("{error}"),
            }
        }
        Ok(())
    }
}

impl Drop for Poller {
    /// After a failure the worker's own task may close the consumer, and must not wait for itself.
    fn drop(&mut self) {
        self.consumer.context().hand_overs.close();
    }
}
