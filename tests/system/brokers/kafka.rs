//! Against librdkafka's mock cluster, on loopback.

use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{events, large, rules, until_events, until_problem};
use crate::harness::{Signal, System, assert_same_lines, trades, wait_until};

struct Kafka {
    producer: BaseProducer,
    config: ClientConfig,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Kafka {
    fn start(partitions: i32) -> Self {
        let (cluster, mut config) = (MockCluster::new(2).unwrap(), ClientConfig::new());
        cluster.create_topic("in", partitions, 1).unwrap();
        cluster.create_topic("out", 1, 1).unwrap();
        (0..partitions)
            .for_each(|partition| cluster.partition_leader("in", partition, Some(1 + partition % 2)).unwrap());
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        Self { producer: config.create().unwrap(), config, cluster }
    }

    fn rules(&self, more: &str) -> String {
        let brokers = format!("brokers = '{}'", self.cluster.bootstrap_servers());
        rules(
            &format!("source = 'kafka', {brokers}, topic = 'in' {more}"),
            &format!("type = 'kafka', {brokers}, topic = 'out'"),
        )
    }

    fn publish(&self, partition: i32, lines: &str) {
        for line in lines.lines() {
            self.producer.send(BaseRecord::<(), _>::to("in").partition(partition).payload(line)).unwrap();
        }
        self.producer.flush(Duration::from_secs(60)).unwrap();
    }

    /// Without repeats.
    fn delivered(&self, count: usize) -> Vec<String> {
        let consumer: BaseConsumer = self.config.clone().set("group.id", "test").create().unwrap();
        consumer
            .assign(&TopicPartitionList::from_topic_map(&[(("out".into(), 0), Offset::Beginning)].into()).unwrap())
            .unwrap();
        let mut all = Vec::new();
        wait_until("all are delivered", || {
            while let Some(Ok(message)) = consumer.poll(Duration::ZERO) {
                let alert = message.payload_view::<str>().unwrap().unwrap().to_owned();
                all.extend((!all.contains(&alert)).then_some(alert));
            }
            all.len() >= count
        });
        all
    }
}

#[test]
fn killing_the_leaders_in_mid_stream_repeats_and_skips_nothing() {
    let (system, kafka) = (System::up("--ha"), Kafka::start(1));
    system.apply(&kafka.rules(""));
    for (part, role) in (0..).zip(["dispatcher", "accumulator", "dispatcher"]) {
        let leader = system.leader(role);
        kafka.publish(0, &trades::events(part * 5_000..(part + 1) * 5_000));
        system.restart(&leader, Signal::KILL);
    }
    kafka.publish(0, "not json");
    until_events(&system, 15_000);
    let expected = system.alerts_of_run(&kafka.rules(""), 15_000);
    assert_same_lines(&system.alerts(), &expected);
    assert_same_lines(&kafka.delivered(large(&expected).len()), &large(&expected));
    wait_until("the bad one is a reject", || system.status()["streams"][0]["rejects"] == 1);
}

#[test]
fn a_partition_that_lags_has_no_late_events() {
    let (system, kafka) = (System::up(""), Kafka::start(2));
    let in_order =
        |seconds: Range<u64>| seconds.map(|at| format!("{{\"ts\":{}}}\n", 1_767_225_600 + at)).collect::<String>();
    // More than is held in memory, so that the fast one is paused.
    kafka.publish(0, &in_order(0..40_000));
    kafka.publish(1, &in_order(0..10));
    kafka.cluster.broker_round_trip_time(2, Duration::from_millis(300)).unwrap();
    system.apply(&kafka.rules(", partition_timeout = '1h'"));
    until_events(&system, 20);
    kafka.publish(1, &in_order(10..40_000));
    until_events(&system, 80_000);

    kafka.publish(0, &in_order(50_000..50_010));
    system.apply(&kafka.rules(", partition_timeout = '100ms'"));
    until_events(&system, 80_010);
    assert_eq!(system.status()["streams"][0]["rejects"], 0);
}

#[test]
fn expired_offsets_stop_the_stream_until_the_loss_is_accepted() {
    let (mut system, kafka) = (System::up(""), Kafka::start(1));
    system.apply(&kafka.rules(""));
    kafka.publish(0, &trades::events(0..3));
    until_events(&system, 3);
    system.stop();
    // The mock keeps 5 MiB of a partition.
    (0..20).for_each(|_| kafka.publish(0, &format!("{}\n", " ".repeat(500_000))));
    kafka.publish(0, &trades::events(3..4));
    system.start("");
    until_problem(&system, "no longer has offset 3");
    assert_eq!(events(&system), 3);
    system.apply(&kafka.rules(", on_gap = 'skip'"));
    until_events(&system, 4);
}
