//! Sliding windows: `OVER`, `WINDOW` and frames.

use super::ast::{Exclude, Frame, FrameBound, FrameUnits, NamedWindow, OrderKey, WindowSpec};
use super::parser::{Parsed, Parser};

const UNITS: &[(&str, FrameUnits)] =
    &[("ROWS", FrameUnits::Rows), ("RANGE", FrameUnits::Range), ("GROUPS", FrameUnits::Groups)];

impl Parser<'_> {
    pub fn named_windows(&mut self) -> Parsed<Vec<NamedWindow>> {
        let named = |parser: &mut Self| {
            let name = parser.name("a name for the window")?;
            parser.expect("AS")?;
            Ok(NamedWindow { name, spec: *parser.window_spec()? })
        };
        Ok(self.after("WINDOW", |parser| parser.list(named))?.unwrap_or_default())
    }

    /// A window's name, or its definition in parentheses.
    pub fn window_spec(&mut self) -> Parsed<Box<WindowSpec>> {
        let span = self.token.span;
        let mut spec =
            Box::new(WindowSpec { base: None, partition_by: Vec::new(), order_by: Vec::new(), frame: None, span });
        if !self.eat("(") {
            spec.base = Some(self.name("a window's name or `(`")?);
            return Ok(spec);
        }
        if self.at_name() && !self.peek().is("BY") && !UNITS.iter().any(|(word, _)| self.at(word)) {
            spec.base = Some(self.name("a window's name")?);
        }
        self.nested(2, |parser| {
            spec.partition_by = parser.list_by("PARTITION", Self::expr)?;
            spec.order_by = parser.order_by()?;
            spec.frame = parser.frame()?;
            parser.expect(")")
        })?;
        spec.span = self.since(span);
        Ok(spec)
    }

    pub fn order_by(&mut self) -> Parsed<Vec<OrderKey>> {
        self.list_by("ORDER", |parser| {
            let expr = parser.expr()?;
            let descending = parser.eat_one_of(&[("ASC", false), ("DESC", true)]).unwrap_or(false);
            let nulls_first =
                parser.eat_all(&["NULLS", "FIRST"]) || (!parser.eat_all(&["NULLS", "LAST"]) && descending);
            Ok(OrderKey { expr, descending, nulls_first })
        })
    }

    fn frame(&mut self) -> Parsed<Option<Frame>> {
        let first = self.token.span;
        let Some(units) = self.eat_one_of(UNITS) else { return Ok(None) };
        let between = self.eat("BETWEEN");
        let start = self.frame_bound()?;
        let mut end = FrameBound::CurrentRow;
        if between {
            self.expect("AND")?;
            end = self.frame_bound()?;
        }
        let exclude = self.after("EXCLUDE", Self::exclusion)?.unwrap_or(Exclude::NoOthers);
        Ok(Some(Frame { units, start, end, exclude, span: self.since(first) }))
    }

    fn frame_bound(&mut self) -> Parsed<FrameBound> {
        if self.eat("CURRENT") {
            return self.expect("ROW").map(|()| FrameBound::CurrentRow);
        }
        let offset = if self.eat("UNBOUNDED") { None } else { Some(self.expr()?) };
        if self.eat("PRECEDING") {
            Ok(offset.map_or(FrameBound::UnboundedPreceding, FrameBound::Preceding))
        } else if self.eat("FOLLOWING") {
            Ok(offset.map_or(FrameBound::UnboundedFollowing, FrameBound::Following))
        } else {
            self.expected("`PRECEDING`")
        }
    }

    fn exclusion(&mut self) -> Parsed<Exclude> {
        let choices: [(&[&str], _); 4] = [
            (&["CURRENT", "ROW"], Exclude::CurrentRow),
            (&["GROUP"], Exclude::Group),
            (&["TIES"], Exclude::Ties),
            (&["NO", "OTHERS"], Exclude::NoOthers),
        ];
        match choices.into_iter().find(|(words, _)| self.eat_all(words)) {
            Some((_, exclude)) => Ok(exclude),
            None => self.expected("`CURRENT ROW`, `GROUP`, `TIES` or `NO OTHERS`"),
        }
    }
}
