//! The streams and views that the rules read. Each is made when the first rule needs it.

use rsigma_parser::LogSource;

use crate::mapping::{Origin, keys};
use crate::sql::Names;
use crate::stream::Stream;
use crate::view::{View, ViewScope};
use crate::{Options, Outcome};

pub struct Sources<'a> {
    options: &'a Options,
    streams: Vec<Stream>,
    views: Vec<View<'a>>,
}

impl<'a> Sources<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, streams: Vec::new(), views: Vec::new() }
    }

    /// Log sources that the mapping treats alike share a view. With `needs_time`, its stream gets a time.
    pub fn scope(&mut self, source: &LogSource, needs_time: bool, names: &mut Names) -> Outcome<ViewScope<'_, 'a>> {
        let unlisted = || format!("the mapping lacks the log source {}", describe(source));
        let route = self.options.mapping.route(source).ok_or_else(unlisted)?;
        let at = match self.views.iter().position(|view| view.route == route) {
            Some(at) => at,
            None => {
                let stream = self.stream(route.stream().unwrap_or(&self.options.stream));
                let source = Some(route.name()).filter(|name| !name.is_empty()).unwrap_or("other".into());
                let name = names.take(&format!("{} {source}", self.streams[stream].name));
                self.views.push(View::new(name, route, (stream, &mut self.streams[stream]))?);
                self.views.len() - 1
            }
        };
        let view = &mut self.views[at];
        let stream = &mut self.streams[view.stream];
        if let Some(path) = &self.options.time {
            stream.add_time(&[Origin::Path(path.clone())]);
        } else if needs_time || view.route.names_time() {
            stream.add_time(view.route.time());
        }
        Ok(ViewScope { view, stream })
    }

    fn stream(&mut self, name: &str) -> usize {
        self.streams.iter().position(|stream| stream.name.eq_ignore_ascii_case(name)).unwrap_or_else(|| {
            self.streams.push(Stream::new(name));
            self.streams.len() - 1
        })
    }

    pub fn statements(self) -> Outcome<Vec<String>> {
        let views = Vec::from_iter(self.views.iter().map(|view| view.definition(&self.streams[view.stream])));
        let delay = format!("INTERVAL '{}' SECOND", self.options.delay as f64 / epzilla_model::SECOND as f64);
        self.streams.into_iter().map(|stream| stream.declaration(&delay)).chain(views.into_iter().map(Ok)).collect()
    }
}

/// Such as `windows/process_creation`.
pub fn describe(source: &LogSource) -> String {
    let named = Vec::from_iter(keys(source).into_iter().filter(|key| !key.is_empty()));
    if named.is_empty() { "(none)".into() } else { named.join("/") }
}
