//! An aggregate over a frame that only moves forward, in constant or logarithmic time a row.
//!
//! Each input has a place: its time in a `RANGE` frame, its number in a `ROWS` frame.

use std::collections::VecDeque;
use std::mem::take;

use epzilla_model::Put;
use epzilla_sql::plan::{Aggregate, AggregateFunction};
use serde::{Deserialize, Serialize};

use super::{Accumulator, Outcome, Partial};
use crate::prefetch::prefetch;

#[derive(Debug, Serialize, Deserialize)]
pub struct Moving {
    /// Inputs that the frame's end has not reached.
    ahead: VecDeque<(i64, Partial)>,
    inside: Inside,
}

#[derive(Debug, Serialize, Deserialize)]
enum Inside {
    /// Nothing ever leaves the frame.
    Growing(Accumulator),
    Stacks(Stacks),
    Bag {
        inputs: VecDeque<(i64, Partial)>,
        bag: Accumulator,
    },
}

/// A queue made of two stacks, so that the frame's summary is built only from inputs that are still in it.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Stacks {
    /// Each of the first `older` items summarises itself and the older items after it. The rest are single inputs.
    items: VecDeque<(i64, Partial)>,
    older: usize,
    /// The summary of the rest.
    newer: Partial,
}

impl Stacks {
    #[inline(always)]
    fn drop_before(&mut self, function: AggregateFunction, first: i64) {
        let mut is_newer_stale = false;
        while self.items.pop_front_if(|(place, _)| *place < first).is_some() {
            is_newer_stale |= self.older == 0;
            self.older = self.older.saturating_sub(1);
        }
        if is_newer_stale {
            self.make_all_older(function);
        }
    }

    fn make_all_older(&mut self, function: AggregateFunction) {
        let (mut after, mut items) = (&Partial::Empty, self.items.iter_mut());
        let newer = items.len() - self.older;
        for (_, item) in items.by_ref().rev().take(newer) {
            item.append(function, after);
            after = item;
        }
        items.for_each(|(_, item)| item.append(function, after));
        (self.older, self.newer) = (self.items.len(), Partial::Empty);
    }

    /// Builds the usual summaries anew, in the way of `Put`.
    #[inline(always)]
    fn push(&mut self, function: AggregateFunction, place: i64, input: &mut Partial) {
        self.newer.append(function, input);
        match *input {
            Partial::Count(count) => self.items.put((place, Partial::Count(count))),
            Partial::Whole { sum, count } => self.items.put((place, Partial::Whole { sum, count })),
            Partial::Double { sum, error, count } => self.items.put((place, Partial::Double { sum, error, count })),
            Partial::Decimal { sum, count } => self.items.put((place, Partial::Decimal { sum, count })),
            _ => self.items.push_back((place, take(input))),
        }
    }

    /// Of the items from this one on, which is an older one or the first of the rest.
    #[inline(always)]
    fn result(&self, function: AggregateFunction, from: usize) -> Outcome {
        let mut both;
        let total = if from < self.older {
            both = self.items[from].1.clone();
            both.append(function, &self.newer);
            &both
        } else {
            &self.newer
        };
        total.result(function)
    }

    fn total(&self, function: AggregateFunction) -> Partial {
        self.items
            .front()
            .filter(|_| self.older > 0)
            .map_or(&Partial::Empty, |(_, older)| older)
            .then(function, &self.newer)
    }
}

impl Moving {
    /// Only one that `excludes` can give `results_without_each`.
    pub fn new(aggregate: &Aggregate, has_start: bool, excludes: bool) -> Self {
        let inside = match Accumulator::for_frame(aggregate, has_start, excludes) {
            accumulator if !has_start => Inside::Growing(accumulator),
            Accumulator::Folded(_) => Inside::Stacks(Stacks::default()),
            bag => Inside::Bag { inputs: VecDeque::new(), bag },
        };
        Self { ahead: VecDeque::new(), inside }
    }

    /// Both ends of the frame.
    #[inline(always)]
    pub fn prefetch(&self) {
        let items = match &self.inside {
            Inside::Growing(accumulator) => return accumulator.prefetch(),
            Inside::Stacks(Stacks { items, .. }) => items,
            Inside::Bag { inputs, bag } => {
                bag.prefetch();
                inputs
            }
        };
        if let (Some(first), Some(last)) = (items.front(), items.back()) {
            if let Inside::Stacks(Stacks { older, .. }) = self.inside {
                items.get(older).into_iter().for_each(|newer| prefetch(&newer.0));
            }
            prefetch(first);
            prefetch(std::ptr::from_ref(last).wrapping_add(1));
        }
    }

    /// Takes the newest input. `last` is where the frame ends now.
    #[inline(always)]
    pub fn push(&mut self, aggregate: &Aggregate, place: i64, input: &mut Partial, last: i64) {
        if place <= last && self.ahead.is_empty() {
            self.inside.enter(aggregate, place, input);
        } else {
            self.ahead.push_back((place, take(input)));
        }
    }

    /// Moves the frame to the places from `first` to `last`.
    #[inline(always)]
    pub fn slide(&mut self, aggregate: &Aggregate, first: i64, last: i64) {
        while let Some((place, mut input)) = self.ahead.pop_front_if(|(place, _)| *place <= last) {
            self.inside.enter(aggregate, place, &mut input);
        }
        match &mut self.inside {
            Inside::Growing(_) => {}
            Inside::Stacks(stacks) => stacks.drop_before(aggregate.function, first),
            Inside::Bag { inputs, bag } => {
                while let Some((_, input)) = inputs.pop_front_if(|(place, _)| *place < first) {
                    bag.remove(&input);
                }
            }
        }
    }

    #[inline(always)]
    pub fn result(&self, aggregate: &Aggregate) -> Outcome {
        match &self.inside {
            Inside::Stacks(stacks) => stacks.result(aggregate.function, 0),
            Inside::Growing(accumulator) | Inside::Bag { bag: accumulator, .. } => accumulator.result(aggregate),
        }
    }

    /// Lets `result_from` answer for any place before this one.
    #[inline(always)]
    pub fn prepare_for_starts_before(&mut self, aggregate: &Aggregate, place: i64) {
        if let Inside::Stacks(stacks) = &mut self.inside
            && stacks.items.get(stacks.older).is_some_and(|(first, _)| *first < place)
        {
            stacks.make_all_older(aggregate.function);
        }
    }

    /// As if the frame started at `first`. Only for an aggregate that collects nothing.
    #[inline(always)]
    pub fn result_from(&self, aggregate: &Aggregate, first: i64) -> Outcome {
        let Inside::Stacks(stacks) = &self.inside else { unreachable!("such a frame has stacks") };
        let is_before = |(place, _): &(i64, Partial)| *place < first;
        let from =
            if stacks.items.front().is_some_and(is_before) { stacks.items.partition_point(is_before) } else { 0 };
        stacks.result(aggregate.function, from)
    }

    /// For each of `peers`, the result over the frame and all the other peers. The frame stays as it is.
    pub fn results_without_each(&mut self, aggregate: &Aggregate, peers: &[Option<Partial>]) -> Vec<Outcome> {
        let function = aggregate.function;
        let mut before = match &mut self.inside {
            Inside::Stacks(stacks) => stacks.total(function),
            Inside::Growing(Accumulator::Folded(total)) => total.clone(),
            Inside::Growing(bag) | Inside::Bag { bag, .. } => return bag_results_without_each(bag, aggregate, peers),
        };
        let input = |peer: usize| peers[peer].as_ref().unwrap_or(&Partial::Empty);
        let mut after = vec![Partial::Empty; peers.len()];
        for peer in (1..peers.len()).rev() {
            after[peer - 1] = input(peer).then(function, &after[peer]);
        }
        let without = |peer| {
            let result = before.then(function, &after[peer]).result(function);
            before.append(function, input(peer));
            result
        };
        (0..peers.len()).map(without).collect()
    }

    #[inline(always)]
    pub fn held(&self) -> usize {
        self.ahead.len()
            + match &self.inside {
                Inside::Growing(accumulator) => accumulator.held(),
                Inside::Stacks(Stacks { items: inputs, .. }) | Inside::Bag { inputs, .. } => inputs.len(),
            }
    }
}

fn bag_results_without_each(bag: &mut Accumulator, aggregate: &Aggregate, peers: &[Option<Partial>]) -> Vec<Outcome> {
    let others = |peer: usize| peers[..peer].iter().chain(&peers[peer + 1..]).flatten();
    if let Accumulator::List(list) = bag {
        return (0..peers.len()).map(|peer| list.result(others(peer).filter_map(Partial::picked))).collect();
    } else if let Accumulator::Sorted(sorted) = bag {
        let inputs = |peer| {
            others(peer).filter_map(|input| if let Partial::Sortable(input) = input { Some(input) } else { None })
        };
        return (0..peers.len()).map(|peer| sorted.result(aggregate, inputs(peer))).collect();
    }
    peers.iter().flatten().for_each(|input| bag.add(aggregate, input));
    let without = |peer: &Option<Partial>| {
        peer.iter().for_each(|input| bag.remove(input));
        let result = bag.result(aggregate);
        peer.iter().for_each(|input| bag.add(aggregate, input));
        result
    };
    let results = peers.iter().map(without).collect();
    peers.iter().flatten().for_each(|input| bag.remove(input));
    results
}

impl Inside {
    #[inline(always)]
    fn enter(&mut self, aggregate: &Aggregate, place: i64, input: &mut Partial) {
        match self {
            Self::Growing(accumulator) => accumulator.add(aggregate, input),
            Self::Stacks(stacks) => stacks.push(aggregate.function, place, input),
            Self::Bag { inputs, bag } => {
                bag.add(aggregate, input);
                inputs.push_back((place, take(input)));
            }
        }
    }
}
