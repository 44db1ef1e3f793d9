//! Against librdkafka's mock cluster, on loopback.

use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{large, rules};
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
    system.until_events(15_000);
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
    system.until_events(20);
    kafka.publish(1, &in_order(10..40_000));
    system.until_events(80_000);

    kafka.publish(0, &in_order(50_000..50_010));
    system.apply(&kafka.rules(", partition_timeout = '100ms'"));
    system.until_events(80_010);
    assert_eq!(system.status()["streams"][0]["rejects"], 0);
}

#[test]
fn expired_offsets_stop_the_stream_until_the_loss_is_accepted() {
    let (mut system, kafka) = (System::up(""), Kafka::start(1));
    system.apply(&kafka.rules(""));
    kafka.publish(0, &trades::events(0..3));
    system.until_events(3);
    system.stop();
    // The mock keeps 5 MiB of a partition.
    (0..20).for_each(|_| kafka.publish(0, &format!("{}\n", " ".repeat(500_000))));
    kafka.publish(0, &trades::events(3..4));
    system.start("");
    system.until_problem("no longer has offset 3");
    assert_eq!(system.events(), 3);
    system.apply(&kafka.rules(", on_gap = 'skip'"));
    system.until_events(4);
}

#[test]
fn the_stored_offset_passes_a_transactions_marker_so_that_its_expiry_is_no_gap() {
    let (mut system, kafka) = (System::up(""), Kafka::start(1));
    let (producer, limit) =
        (kafka.config.clone().set("transactional.id", "t").create::<BaseProducer>().unwrap(), Duration::from_secs(60));
    producer.init_transactions(limit).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send(BaseRecord::<(), _>::to("in").payload(trades::events(0..1).trim())).unwrap();
    producer.commit_transaction(limit).unwrap();
    system.apply(&kafka.rules(""));
    system.until_events(1);
    let consumer: BaseConsumer = kafka.config.create().unwrap();
    let extent = || consumer.fetch_watermarks("in", 0, limit).unwrap();
    assert_eq!(extent(), (0, 2));
    system.stop();
    // The mock keeps 5 MiB of a partition. A tombstone is smaller than the marker, so no more than that goes.
    let large = kafka.config.clone().set("message.max.bytes", "10000000").create::<BaseProducer>().unwrap();
    let event = format!("{}{}", trades::events(1..2).trim(), " ".repeat((5 << 20) - 1_000));
    large.send(BaseRecord::<(), _>::to("in").payload(&event)).unwrap();
    large.flush(limit).unwrap();
    while extent().0 < 2 {
        large.send(BaseRecord::<(), ()>::to("in")).unwrap();
        large.flush(limit).unwrap();
    }
    assert_eq!(extent().0, 2);
    system.start("");
    system.until_events(2);
}

#[test]
fn a_table_follows_keys_and_tombstones_past_a_broker_name_that_does_not_resolve() {
    let (system, kafka) = (System::up(""), Kafka::start(2));
    system.apply(&format!(
        "CREATE TABLE users (id BIGINT PRIMARY KEY, name TEXT NOT NULL, who TEXT METADATA FROM 'header.by', at TIMESTAMP METADATA FROM 'timestamp')
           WITH (source = 'kafka', brokers = 'bad..name:9092,{}', topic = 'in', 'properties.client.id' = 'mine');
         CREATE STREAM e (id BIGINT); CREATE TRIGGER known AS SELECT name || who || CAST(CAST(at AS DATE) AS TEXT) AS it FROM e JOIN users USING (id)",
        kafka.cluster.bootstrap_servers()
    ));
    let changes = [(1, Some("a")), (2, Some("b")), (1, None), (3, Some("c")), (3, None), (3, Some("d"))];
    for (id, name) in changes {
        let (key, row) =
            (format!("{{\"id\": {id}}}"), name.map(|name| format!("{{\"id\": {id}, \"name\": \"{name}\"}}")));
        let headers = OwnedHeaders::new().insert(Header { key: "by", value: Some("/ann/") });
        let record = BaseRecord::to("in").partition(id % 2).key(&key).headers(headers).timestamp(86_400_000);
        kafka.producer.send(BaseRecord { payload: row.as_ref(), ..record }).unwrap();
    }
    kafka.producer.flush(Duration::from_secs(60)).unwrap();
    wait_until("all are read", || system.status()["sources"][0]["count"] == changes.len());
    system.send("e", "id\n1\n2\n3\n");
    assert_eq!(system.column("known", "it"), "b/ann/1970-01-02 d/ann/1970-01-02");
    assert!(!system.read("run/logs/dispatcher-1.log").contains("is tried again"));
}
