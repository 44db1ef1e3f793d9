use epzilla_catalog::Catalog;
use epzilla_protocol::definitions::{Apply, RulesFile};

use super::*;

fn declare(catalog: &mut Catalog, columns: &str) -> Input {
    let files = vec![RulesFile { name: "rules".into(), text: format!("CREATE STREAM e ({columns});") }];
    let apply = Apply { id: catalog.revision().0.into(), owner: "ann".into(), files, ..Apply::default() };
    catalog.write(&epzilla_definitions::plan(catalog, &apply, 1).unwrap().commit.writes);
    catalog.get::<Input>(&Name::new("e")).unwrap().clone()
}

fn decode(input: &Input, payload: Payload) -> Result<Content, String> {
    let request = Submit::new(input.name.clone(), "", payload);
    content(input, &epzilla_definitions::schema(input).unwrap(), &request)
}

fn lines(text: &'static str) -> Payload {
    Payload::JsonLines { text: text.into(), first_line: 10 }
}

fn decoded(input: &Input, batch: Bytes) -> Payload {
    let columns = input.columns.iter().map(|(name, _)| name.clone()).collect();
    Payload::Decoded {
        created: input.created,
        version: input.version,
        columns,
        batch,
        malformed: Vec::new(),
        samples: Vec::new(),
    }
}

#[test]
fn a_bad_line_is_listed_and_the_others_are_taken() {
    let input = declare(&mut Catalog::default(), "n BIGINT NOT NULL");
    let content = decode(&input, lines("{\"n\":1}\n{\"n\":\"many\"}\n{\"n\":3}")).unwrap();
    assert_eq!((content.rows, content.malformed_count, content.malformed[0].line), (2, 1, 11));
}

#[test]
fn an_unreadable_field_is_listed_and_stays_marked_when_its_stream_changes() {
    let mut catalog = Catalog::default();
    let narrow = declare(&mut catalog, "n BIGINT");
    let content = decode(&narrow, lines("{\"n\":1}\n{\"n\":\"many\"}")).unwrap();
    assert_eq!((content.rows, content.malformed_count, content.malformed[0].line), (2, 1, 11));
    let wide = declare(&mut catalog, "k VARCHAR, n BIGINT, twice AS 2 * n");
    let batch: Batch = codec::decode(&decode(&wide, decoded(&narrow, content.batch)).unwrap().batch).unwrap();
    assert_eq!(batch.unreadable, [(1, 1), (1, 2)]);
}

#[test]
fn a_batch_that_was_read_before_its_stream_grew_gets_nulls() {
    let mut catalog = Catalog::default();
    let narrow = declare(&mut catalog, "n BIGINT");
    let batch = decode(&narrow, lines("{\"n\":1}")).unwrap().batch;
    let content = decode(&declare(&mut catalog, "k VARCHAR, n BIGINT"), decoded(&narrow, batch)).unwrap();
    let row: Vec<_> = codec::decode::<Batch>(&content.batch).unwrap().row(0).collect();
    assert_eq!(row.iter().map(Value::is_null).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_batch_of_other_types_or_a_cut_one_is_refused() {
    let [numbers, texts] = ["n BIGINT", "n VARCHAR"].map(|columns| declare(&mut Catalog::default(), columns));
    let batch = decode(&texts, lines("{\"n\":\"a\"}")).unwrap().batch;
    assert!(decode(&numbers, decoded(&numbers, batch.clone())).unwrap_err().contains("does not fit `e`"));
    assert!((0..batch.len()).all(|end| decode(&texts, decoded(&texts, batch.slice(..end))).is_err()));
}
