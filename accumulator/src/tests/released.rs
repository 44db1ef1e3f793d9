//! An alert log that release 0.1.0 wrote, with what its `tail` printed.

use std::fs;
use std::path::{Path, PathBuf};

use epzilla_alerts::Renderer;
use epzilla_alerts::Selector;
use epzilla_model::Name;

use super::*;

const RELEASED_SYSTEM: SystemId = SystemId(0x8755_2836_be0b_b3d9);
const SEGMENT: &str = "alerts/0000-00000000000000000000.log";

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/release-0.1.0").join(name)
}

/// With that accumulator's alert log, and no label.
pub fn disk(accumulator: &str) -> MemoryDisk {
    let (device, segment) = (MemoryDisk::default(), fs::read(path("run").join(accumulator).join(SEGMENT)).unwrap());
    epzilla_store::write_file(&*device.mount(), SEGMENT, &segment).unwrap();
    device
}

/// The rest of the file is from after the stop.
fn first_lines(name: &str, count: usize) -> Vec<String> {
    fs::read_to_string(path(name)).unwrap().lines().take(count).map(Into::into).collect()
}

pub fn alerts() -> Vec<String> {
    first_lines("alerts.jsonl", 568)
}

pub fn rejects() -> Vec<String> {
    first_lines("rejects.jsonl", 8)
}

pub fn rendered(items: &[(u64, Item)]) -> Vec<String> {
    let mut renderer = Renderer::default();
    let line =
        |(count, item): &(u64, Item)| renderer.text(item, Some(&Cursor { system: RELEASED_SYSTEM, count: *count }));
    items.iter().map(line).collect::<Result<_, _>>().unwrap()
}

#[tokio::test]
async fn a_released_log_is_filtered_and_copied_to_a_peer() {
    let (rig, device) = (Rig::new().await, disk("accumulator-1"));
    let (system_name, role) = (rig.settings.name.clone(), Role::Accumulator);
    let label = epzilla_member::Label { system_name, system: Some(SYSTEM), role, id: "a1".into(), folder: 1 };
    label.write(&*device.mount()).unwrap();
    // The system stands where that log ends, and has forgotten all before.
    let progress = crate::alert_log::AlertLog::open(device.mount(), 1 << 20).unwrap().last().progress.clone();
    rig.world.send_modify(|world| {
        (world.history.next, world.history.end) = (progress.index, progress.place.position);
        (world.oldest_entry, world.oldest_output) = (progress.index, progress.place.position);
    });
    let _running = [rig.start("a1", &device), rig.start("a2", &MemoryDisk::default())];

    let all = request(after(0));
    let of_failing: Vec<_> = alerts().into_iter().filter(|line| line.starts_with(r#"{"trigger":"failing""#)).collect();
    for id in ["a1", "a2"] {
        assert_eq!(rendered(&rig.read_all(id, all.clone()).await), alerts());
        assert_eq!(rendered(&rig.read_all(id, ReadAlerts { rejects: true, ..all.clone() }).await), rejects());
        let named = rig.read_all(id, ReadAlerts { names: vec![Name::new("failing")], ..all.clone() }).await;
        assert!(!named.is_empty() && rendered(&named) == of_failing);

        // The sink had delivered 18, and after the restart it delivered those that waited.
        let for_sink = rig
            .read_all(
                id,
                ReadAlerts { sink: Some(Selector { sink: "pager".into(), ..Selector::default() }), ..all.clone() },
            )
            .await;
        let waiting = &for_sink[18..];
        assert!(!waiting.is_empty());
        for ((_, item), delivered) in waiting.iter().zip(first_lines("paged.jsonl", waiting.len())) {
            assert!(delivered.contains(&format!(r#""id":"{}""#, item.as_alert().unwrap().id)));
            assert_eq!(item.json().unwrap(), delivered);
        }
    }
}
