//! Activity and notebook payloads are discarded by the parser and appear in no output.

use std::io::Read;

use fabric_latency_exporter::simulator::MARKER;
use flate2::Decompress;
use flate2::bufread::DeflateDecoder;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use rusqlite::Connection;
use rusqlite::types::Value;
use uuid::Uuid;

use super::processes::ProcessFixture;

const DICTIONARY: &[u8] = include_bytes!("../../../src/ledger/migrations/1.dictionary");

/// Concatenates every text value in the ledger, and every compressed value after decompression.
fn dump_ledger_text(connection: &Connection) -> String {
    let mut tables =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let mut dump = String::new();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        let mut statement =
            connection.prepare(&format!("SELECT * FROM {}", table.unwrap())).unwrap();
        let column_count = statement.column_count();
        let rows =
            statement.query_map([], |row| (0..column_count).map(|index| row.get(index)).collect());
        for cell in rows.unwrap().flat_map(Result::<Vec<Value>, _>::unwrap) {
            match cell {
                Value::Text(text) => dump += &text,
                Value::Blob(compressed_bytes) if compressed_bytes.len() != size_of::<Uuid>() => {
                    let mut decompressor = Decompress::new(false);
                    decompressor.set_dictionary(DICTIONARY).unwrap();
                    DeflateDecoder::new_with_decompress(&compressed_bytes[..], decompressor)
                        .read_to_string(&mut dump)
                        .unwrap();
                }
                _ => {}
            }
        }
    }
    dump
}

#[tokio::test]
async fn payload_marker_is_absent_from_ledger_log_metrics_pages_and_explain() {
    let mut fixture = ProcessFixture::new(&mut Pcg64::seed_from_u64(2)).await;
    fixture.advance_minutes(120);
    let exporter = fixture.directory.start_exporter(&["--log.level=debug"]).await;
    fixture.wait_for_expected_counters(&exporter).await;

    let connection = Connection::open(fixture.directory.join_path("data/ledger.sqlite")).unwrap();
    let ledger_text = dump_ledger_text(&connection);
    assert!(ledger_text.contains("Turned away"), "the compressed details were not searched");
    let mut outputs = vec![
        ("the ledger".to_owned(), ledger_text),
        ("/metrics".to_owned(), exporter.scrape_metrics().await),
    ];

    let mut page_paths = vec!["/".to_owned()];
    let mut page_index = 0;
    while let Some(path) = page_paths.get(page_index).cloned().filter(|_| page_index < 60) {
        let page = exporter.send_get(&path).await.text().await.unwrap();
        let links =
            page.split("href=\"").skip(1).filter_map(|rest| rest.split(['"', '#', '?']).next());
        for link in links.filter(|link| link.starts_with('/') && !link.starts_with("//")) {
            page_paths.extend(
                (!page_paths.iter().any(|visited_path| visited_path == link))
                    .then(|| link.to_owned()),
            );
        }
        outputs.push((path, page));
        page_index += 1;
    }
    assert!(outputs.iter().skip(2).any(|(_, page)| page.contains("Turned away")), "{page_paths:?}");

    let mut statement =
        connection.prepare("SELECT id FROM runs WHERE stage = 'detailed' LIMIT 4").unwrap();
    let ids: Vec<Uuid> = statement.query_map([], |row| row.get(0)).unwrap().flatten().collect();
    for id in ids {
        let output =
            fixture.directory.run_command(&["explain", &id.to_string(), "--format", "json"]).await;
        assert!(output.status.success());
        outputs.push((format!("explain {id}"), String::from_utf8(output.stdout).unwrap()));
    }
    outputs.push(("the log".to_owned(), exporter.read_log()));
    for (output_name, text) in outputs {
        assert!(!text.contains(MARKER), "the marker is in {output_name}");
    }
}
