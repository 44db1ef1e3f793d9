//! Checks `INSERT` and `DELETE`, and turns them into changes for the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_expr::{Expr, Row, build};
use epzilla_model::{
    Batch, ColumnDef, ColumnSource, Derivation, Formula, Name, Origin, Schema, SchemaKind, TableChange, Value,
};

use crate::diagnostic::{Diagnostic, Source, Span, did_you_mean};
use crate::record::{self, Record};
use crate::syntax::ast::{self, Ident, Statement};
use crate::syntax::change::{Action, Change, Values};
use crate::{Program, scalar, syntax};

/// A long `INSERT` tends to repeat one mistake in every row.
const MOST_MISTAKES: usize = 10;

/// Compiles `INSERT` and `DELETE` statements for the tables of a running program. The spans are of file 0.
pub fn compile_changes(program: &Program, source: &Source) -> Result<Vec<(Name, TableChange)>, Vec<Diagnostic>> {
    let mut diagnostics = Vec::new();
    let statements = Vec::from_iter(syntax::parse(0, &source.text, &mut diagnostics));
    let mut changes = Vec::new();
    for statement in statements {
        let defined = match statement {
            Statement::Change(change) => {
                let table = table(&program.schemas, &change.table, &mut diagnostics);
                changes.extend(table.and_then(|table| compile(&change, table, &mut diagnostics)));
                continue;
            }
            Statement::Input(input) => input.name,
            Statement::Derived(derived) => derived.name.clone(),
            Statement::Sink(sink) => sink.name,
            Statement::Alter(alter) => alter.name,
            Statement::Drop { name, .. } | Statement::Broken { name } => name,
        };
        let error = Diagnostic::error(defined.span, "only `INSERT` and `DELETE` can stand here");
        diagnostics.push(error.help("move this statement to the rules"));
    }
    if diagnostics.is_empty() { Ok(changes) } else { Err(diagnostics) }
}

/// The changes among the rules. They meet empty tables, so a `DELETE` that would fail is known here.
pub fn initial(
    statements: &[&Change],
    schemas: &[Arc<Schema>],
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<(Name, TableChange)> {
    let deletes = statements.iter().any(|change| matches!(change.action, Action::Delete { condition: Some(_) }));
    let mut rehearsals = BTreeMap::<&Name, Rehearsal>::new();
    let mut changes = Vec::new();
    for statement in statements {
        let Some(table) = table(schemas, &statement.table, diagnostics) else { continue };
        let Some((name, change)) = compile(statement, table, diagnostics) else { continue };
        if deletes && let Err(cause) = rehearsals.entry(&table.name).or_default().apply(table, &change) {
            let error = Diagnostic::error(statement.table.span, format!("this `DELETE` fails on a row: {cause}"));
            diagnostics.push(error.help("rule that row out earlier in the condition"));
        }
        changes.push((name, change));
    }
    changes
}

/// A table's rows by their keys. Without a key, equal rows fare alike, so one stands for all.
#[derive(Default)]
struct Rehearsal(BTreeMap<Vec<Value>, Vec<Value>>);

impl Rehearsal {
    fn apply(&mut self, table: &Schema, change: &TableChange) -> Result<(), String> {
        match change {
            TableChange::Upsert(rows) | TableChange::Declare { rows, .. } => {
                (0..rows.len()).for_each(|row| self.write(table, rows.row(row).collect()))
            }
            TableChange::Retract | TableChange::Remove(_) => {}
            TableChange::Delete(condition) => self.delete(table, condition)?,
        }
        Ok(())
    }

    fn write(&mut self, table: &Schema, row: Vec<Value>) {
        let key = match &table.kind {
            SchemaKind::Table { key } if !key.is_empty() => key.iter().map(|&column| row[column].canonical()).collect(),
            _ => row.clone(),
        };
        self.0.insert(key, row);
    }

    fn delete(&mut self, table: &Schema, condition: &Formula) -> Result<(), String> {
        if let SchemaKind::Table { key } = &table.kind
            && let Some(keys) = condition.keys(key)
        {
            for key in keys.iter().map(|key| Vec::from_iter(key.iter().map(Value::canonical))) {
                if self.0.get(&key).is_some_and(|row| condition.holds(row) == Ok(true)) {
                    self.0.remove(&key);
                }
            }
            return Ok(());
        }
        let mut outcome = Ok(());
        self.0.retain(|_, row| condition.holds(row).map_err(|cause| outcome = Err(cause)) != Ok(true));
        outcome
    }
}

fn table<'a>(schemas: &'a [Arc<Schema>], name: &Ident, diagnostics: &mut Vec<Diagnostic>) -> Option<&'a Schema> {
    let (message, help) = match schemas.iter().find(|schema| schema.name == name.name) {
        Some(schema) if schema.is_table() => return Some(schema),
        Some(_) => {
            (format!("`{name}` is a stream, and only a table can be changed"), format!("give it --input {name}=FILE"))
        }
        None => {
            let tables = schemas.iter().filter(|schema| schema.is_table()).map(|schema| schema.name.as_str());
            let help = did_you_mean(name.name.as_str(), tables)
                .map_or("declare it with CREATE TABLE".into(), |near| format!("did you mean `{near}`?"));
            (format!("there is no table `{name}`"), help)
        }
    };
    diagnostics.push(Diagnostic::error(name.span, message).help(help));
    None
}

fn compile(change: &Change, table: &Schema, diagnostics: &mut Vec<Diagnostic>) -> Option<(Name, TableChange)> {
    let mut record = Record { owner: &table.name, columns: &table.columns, diagnostics };
    let change = match &change.action {
        Action::Insert { columns, rows } => {
            let insert = Insert { table, targets: targets(change.table.span, columns, &mut record)? };
            TableChange::Upsert(Arc::new(insert.batch(rows, diagnostics)?))
        }
        Action::Delete { condition: None } => TableChange::Delete(record::formula(Expr::TRUE)),
        Action::Delete { condition: Some(condition) } => {
            TableChange::Delete(record::formula(scalar::bind_condition(condition, &mut record)?.expr))
        }
    };
    Some((table.name.clone(), change))
}

/// The columns that an `INSERT` gives values for, in its order.
fn targets(table: Span, names: &[Ident], record: &mut Record) -> Option<Vec<usize>> {
    let (columns, known) = (record.columns, record.diagnostics.len());
    let mut targets = Vec::new();
    if names.is_empty() {
        targets.extend((0..columns.len()).filter(|&column| columns[column].is_read()));
    }
    for name in names {
        let Some(column) = record.find(name) else { continue };
        let mistake = match &columns[column].source {
            _ if targets.contains(&column) => Some("is listed twice"),
            ColumnSource::Computed { .. } => Some("is computed, so it takes no value"),
            _ => None,
        };
        let error = mistake.map(|mistake| Diagnostic::error(name.span, format!("`{name}` {mistake}")));
        record.diagnostics.extend(error.map(|error| error.help("remove it and its values")));
        targets.push(column);
    }
    let mut left_out = (0..columns.len()).filter(|column| !targets.contains(column)).map(|column| &columns[column]);
    if record.diagnostics.len() == known
        && let Some(column) = left_out.find(|column| column.not_null && column.is_read())
    {
        let error = Diagnostic::error(table, format!("`{}` cannot be NULL, and is given no value", column.name));
        record.diagnostics.push(error.help("add it to the list of columns"));
    }
    (record.diagnostics.len() == known).then_some(targets)
}

struct Insert<'a> {
    table: &'a Schema,
    targets: Vec<usize>,
}

impl Insert<'_> {
    fn batch(&self, rows: &[Values], diagnostics: &mut Vec<Diagnostic>) -> Option<Batch> {
        let (mut batch, known) = (Batch::new(self.table, rows.len()), diagnostics.len());
        let derivation = Derivation::of(self.table);
        for values in rows {
            let row = self.row(values).and_then(|mut row| match derivation.complete(&mut row, &Value::Null) {
                Ok(()) => Ok(row),
                Err(cause) => Err(Diagnostic::error(values.span, cause).help("correct the values of this row")),
            });
            match row {
                Ok(row) => batch.push(Origin::default(), row),
                Err(_) if diagnostics.len() == known + MOST_MISTAKES => break,
                Err(mistake) => diagnostics.push(mistake),
            }
        }
        (diagnostics.len() == known).then_some(batch)
    }

    fn row(&self, Values { values, span }: &Values) -> Result<Vec<Value>, Diagnostic> {
        let columns = &self.table.columns;
        if values.len() != self.targets.len() {
            let names: Vec<_> = self.targets.iter().map(|&column| columns[column].name.as_str()).collect();
            let which = if values.len() < names.len() { "few" } else { "many" };
            let message = format!("this row has too {which} values: {} in place of {}", values.len(), names.len());
            return Err(Diagnostic::error(*span, message).help(format!("give one for each of {}", names.join(", "))));
        }
        let mut row = vec![Value::Null; columns.len()];
        for (expr, &column) in values.iter().zip(&self.targets) {
            row[column] = value(expr, &columns[column])?;
        }
        Ok(row)
    }
}

fn value(expr: &ast::Expr, column: &ColumnDef) -> Result<Value, Diagnostic> {
    let cast = build::cast(scalar::constant(expr)?, column.ty.clone(), false);
    let (problem, help) = match cast.and_then(|cast| Ok(cast.expr.eval(Row::one(&[]))?)) {
        Ok(Value::Null) if column.not_null => (" cannot be NULL".into(), "give it a value".into()),
        Ok(value) => return Ok(value),
        Err(error) => (format!(": {}", error.message), format!("write a value of the type {}", column.ty)),
    };
    Err(Diagnostic::error(expr.span, format!("column `{}`{problem}", column.name)).help(help))
}
