//! The index's own statements on a real SQLite: what they find, and what that costs.

use std::{cell::Cell, rc::Rc};

use rusqlite::{StatementStatus, params_from_iter, types};
use serde_json::{Value, json};

use crate::{
    cloudflare::sql::{self, Connection, Database, INDEX_MIGRATIONS, SqlRow},
    engine::{
        fault::Result,
        index::{Filter, IndexEntry},
    },
    protocol::{Phase, Status, Timestamp},
};

/// A SQLite that counts the instructions that its virtual machine executes for queries.
#[derive(Clone)]
struct Sqlite(Rc<(rusqlite::Connection, Cell<u64>)>);

impl Sqlite {
    fn in_memory() -> Self {
        Self(Rc::new((
            rusqlite::Connection::open_in_memory().unwrap(),
            Cell::new(0),
        )))
    }

    fn steps(&self) -> u64 {
        self.0.1.get()
    }
}

impl Connection for Sqlite {
    type Row = Vec<types::Value>;

    fn execute(&self, sql: &str, values: &[sql::Value<'_>]) -> Result<()> {
        if values.is_empty() {
            self.0.0.execute_batch(sql).unwrap();
            return Ok(());
        }
        self.select(sql, values).map(drop)
    }

    fn select(&self, sql: &str, values: &[sql::Value<'_>]) -> Result<Vec<Self::Row>> {
        let values = values.iter().map(|value| match value {
            // A Durable Object binds every number as a double.
            sql::Value::Number(number) => types::Value::Real(*number as f64),
            sql::Value::Text(text) => types::Value::Text(text.to_string()),
            _ => types::Value::Null,
        });
        let mut statement = self.0.0.prepare(sql).unwrap();
        let rows = statement.query_map(params_from_iter(values), |row| Ok(vec![row.get(0)?]));
        let rows = rows.unwrap().map(|row| row.unwrap()).collect();
        let steps = statement.get_status(StatementStatus::VmStep);
        self.0.1.set(self.steps() + steps as u64);
        Ok(rows)
    }

    fn atomically(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        body()
    }

    fn size(&self) -> Result<u64> {
        panic!("the index never asks")
    }
}

fn entry(number: u64, changes: Value) -> IndexEntry {
    let id = format!("run_{number:040x}");
    let mut summary = json!({
        "runId": id, "threadId": "t", "status": "running", "phase": "active",
        "startedAt": number, "updatedAt": number, "warned": false, "waitingCalls": 0,
    });
    summary
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    let entry = json!({"id": id, "started_at": number, "revision": 1, "summary": summary});
    serde_json::from_value(entry).unwrap()
}

fn filter(owner: Option<&str>) -> Filter {
    Filter {
        owner: owner.map(str::to_owned),
        limit: 5,
        ..Filter::default()
    }
}

/// The `startedAt` of each run on all pages.
fn listed(index: &Database<Sqlite>, mut filter: Filter) -> Vec<u64> {
    let mut all = Vec::new();
    loop {
        let page = index.list_index(&filter).unwrap();
        all.extend(page.runs.iter().map(|run| run.started_at.0));
        filter.cursor = page.cursor;
        if filter.cursor.is_none() {
            return all;
        }
    }
}

/// Adds copies of runs in every state, at times from `first`, with the owner that the SQL gives.
fn crowd(sqlite: &Sqlite, first: u64, owner: &str) {
    let sql = format!(
        "WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n LIMIT 100000) \
         INSERT INTO runs SELECT i, 'other', 1, iif(i % 2, 'running', 'failed'), \
         iif(i % 2, 'active', 'ended'), i % 3 = 0, '{{}}', {owner}, i % 4 = 1 FROM n"
    );
    sqlite.execute(&sql, &[]).unwrap();
}

/// How many instructions SQLite's virtual machine executes for the first page.
fn steps(sqlite: &Sqlite, index: &Database<Sqlite>, filter: &Filter) -> u64 {
    let before = sqlite.steps();
    index.list_index(filter).unwrap();
    sqlite.steps() - before
}

#[test]
fn listing_by_owner_costs_the_same_beside_100_000_runs_of_others() {
    let sqlite = Sqlite::in_memory();
    let index = Database::new(sqlite.clone(), INDEX_MIGRATIONS);
    const FIRST: u64 = 1_000_000;
    let own = (0..40).map(|number| {
        let status = ["running", "completed", "failed", "aborted"][number % 4];
        let phase = if status == "running" {
            "active"
        } else {
            "ended"
        };
        let changes = json!({
            "owner": "acme", "status": status, "phase": phase,
            "warned": number == 8, "waitingCalls": u8::from(number == 4),
        });
        entry(FIRST + number as u64, changes)
    });
    index
        .update_index(&Vec::from_iter(own), Timestamp(0))
        .unwrap();
    // With a neighbour on each side in the index, both measurements stop at the same kind of edge.
    let neighbours = [(1, "a"), (2, "z")].map(|(at, owner)| entry(at, json!({"owner": owner})));
    index.update_index(&neighbours, Timestamp(0)).unwrap();

    let all = filter(Some("acme"));
    let with = |change: &dyn Fn(&mut Filter)| {
        let mut filter = all.clone();
        change(&mut filter);
        filter
    };
    let second_page = index.list_index(&all).unwrap().cursor;
    let cases = [
        (all.clone(), Vec::from_iter((0..40).rev())),
        (
            with(&|it| it.cursor = second_page.clone()),
            (0..35).rev().collect(),
        ),
        (
            with(&|it| it.status = Some(Status::Failed)),
            (2..39).rev().step_by(4).collect(),
        ),
        (
            with(&|it| it.phase = Some(Phase::Active)),
            (0..37).rev().step_by(4).collect(),
        ),
        (with(&|it| it.warned = Some(true)), vec![8]),
        (with(&|it| it.waiting = Some(true)), vec![4]),
        (filter(Some("nobody")), vec![]),
    ];
    let costs = || {
        cases
            .each_ref()
            .map(|(filter, _)| steps(&sqlite, &index, filter))
    };
    let alone = costs();
    crowd(&sqlite, 2 * FIRST, "'customer ' || (i % 1000)");
    assert_eq!(costs(), alone);
    assert!(
        alone.iter().all(|steps| (1..2000).contains(steps)),
        "{alone:?}"
    );
    for (filter, expected) in &cases {
        let expected = Vec::from_iter(expected.iter().map(|number| FIRST + number));
        assert_eq!(listed(&index, filter.clone()), expected, "{filter:?}");
    }

    // The owner's own older runs add nothing to a full page either.
    crowd(&sqlite, 100, "'acme'");
    assert_eq!(steps(&sqlite, &index, &all), alone[0]);
}

#[test]
fn a_run_without_an_owner_or_a_warning_is_in_no_new_index() {
    let sqlite = Sqlite::in_memory();
    let index = Database::new(sqlite.clone(), INDEX_MIGRATIONS);
    let rows = || {
        let sql = "SELECT sum(ncell) FROM dbstat WHERE name IN ('runs_by_owner', 'runs_warned')";
        sqlite.select(sql, &[]).unwrap()[0].number(0).unwrap()
    };
    index
        .update_index(&[entry(1, json!({"title": "t"}))], Timestamp(0))
        .unwrap();
    assert_eq!(rows(), 0);

    let owned = entry(2, json!({"owner": "acme", "warned": true}));
    let deleted = IndexEntry {
        revision: 2,
        summary: None,
        ..owned.clone()
    };
    index.update_index(&[owned], Timestamp(0)).unwrap();
    assert_eq!(rows(), 2);
    index.update_index(&[deleted], Timestamp(0)).unwrap();
    assert_eq!(rows(), 0);
}

#[test]
fn format_1_migrates_whole_and_its_warned_runs_are_found() {
    let sqlite = Sqlite::in_memory();
    let released = "CREATE TABLE schema_version (id INTEGER PRIMARY KEY, version INTEGER NOT NULL);
                    INSERT INTO schema_version VALUES (1, 1);";
    sqlite.execute(released, &[]).unwrap();
    sqlite.execute(INDEX_MIGRATIONS[0], &[]).unwrap();
    for number in 1..=7 {
        let IndexEntry { id, summary, .. } = entry(number, json!({"warned": number % 3 == 0}));
        let sql = format!(
            "INSERT INTO runs VALUES ({number}, '{id}', 1, 'running', 'active', 0, '{}')",
            json!(summary)
        );
        sqlite.execute(&sql, &[]).unwrap();
    }
    let deleted = "INSERT INTO runs VALUES (9, 'deleted', 1, NULL, NULL, 0, NULL)";
    sqlite.execute(deleted, &[]).unwrap();

    let index = Database::new(sqlite, INDEX_MIGRATIONS);
    let warned = |warned| Filter {
        warned,
        ..filter(None)
    };
    assert_eq!(listed(&index, warned(None)), [7, 6, 5, 4, 3, 2, 1]);
    assert_eq!(listed(&index, warned(Some(true))), [6, 3]);
    assert_eq!(listed(&index, warned(Some(false))), [7, 5, 4, 2, 1]);
}
