use epzilla_model::Batch;
use std::sync::Arc;

use epzilla_model::{Origin, SECOND, Sequencer, Value};
use epzilla_sql::{Source, compile};

use super::*;

#[test]
fn adding_and_removing_a_trigger_disturbs_no_other() {
    let counter = |name| format!("CREATE TRIGGER {name} AS SELECT count(*) OVER (ORDER BY ts) FROM e WHERE n > 0;");
    let rules = ["first", "twin", "later"].map(counter).concat()
        + "CREATE STREAM e (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts)";
    let program = compile(&[Source { name: "rules".into(), text: rules }]).unwrap();
    let mut shard = Shard::new(&program, &ShardSpec { sets: Vec::new(), slots: SlotRange::ALL }, &Limits::default());
    let (mut sequencer, mut clock, stream) = (Sequencer::default(), Time(0), &program.schemas[0]);
    let mut send = |shard: &mut Shard| {
        let (mut batch, mut output) = (Batch::new(stream, 1), Output::default());
        batch.push(Origin::default(), [Value::Timestamp(clock), Value::BigInt(1)]);
        clock = clock.plus(SECOND);
        sequencer.events(stream, &Arc::new(batch), 0..1, &mut Vec::new());
        sequencer.advance(&stream.name, clock);
        shard.apply(&sequencer.take(), &mut output);
        output.alerts.iter().map(|alert| format!("{} {}", alert.trigger.name, alert.row[0])).collect::<Vec<_>>()
    };
    program.definitions[..2].iter().for_each(|definition| shard.add(&program, definition, &|_, _| 1));
    assert_eq!(send(&mut shard), ["first 1", "twin 1"]);
    assert_eq!(shard.state_size().keys, 1, "triggers that were created together share their state");

    shard.add(&program, &program.definitions[2], &|_, _| 2);
    shard.remove([&"first".into()]);
    assert_eq!(send(&mut shard), ["later 1", "twin 2"]);

    shard.remove([&"twin".into(), &"twin".into(), &"first".into()]);
    assert_eq!(send(&mut shard), ["later 2"]);
    shard.remove([&"later".into()]);
    assert_eq!((send(&mut shard), shard.state_size()), (Vec::new(), StateSize::default()));
}
