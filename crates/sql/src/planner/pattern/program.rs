//! Compiles a pattern to its program, and works out what the pattern's shape says about every match.
//!
//! A count is a counter and not copies of the body, so the program is as long as the pattern's text. Only a `PERMUTE`
//! of parts that can match in several ways is spelt out: the standard prefers every way of one order to the next order,
//! which a choice made part by part would not.

use epzilla_model::Text;

use crate::diagnostic::{Diagnostic, Span};
use crate::plan::{Instruction, Variables};
use crate::syntax::recognize::{Pattern, Variable};

pub const MAX_VARIABLES: usize = Variables::BITS as usize;
pub const MAX_INSTRUCTIONS: usize = 100_000;
/// One bit of a counter each.
pub const MAX_PERMUTED: usize = 30;
/// Each round that may be empty takes a thread before the first row.
pub const MAX_EMPTY_ROUNDS: u32 = 1_000;
/// 720 orders.
pub const MAX_SPELT_OUT: usize = 6;

#[derive(Default)]
pub struct Compiled {
    pub program: Vec<Instruction>,
    pub variables: Vec<Text>,
    /// For each variable, the fewest rows that a match has before a row of it.
    pub earliest: Vec<u64>,
    pub shortest: u64,
    /// The variables that every match has a row of.
    pub required: Variables,
    /// Whether every match has `shortest` rows, and then the variables that its last row can have.
    pub has_one_length: bool,
    pub last: Variables,
    pub exclusion: Option<Span>,
    pub end: Option<Span>,
}

/// `span` is blamed for a program that is too long.
pub fn compile(pattern: &Pattern, span: Span) -> Result<Compiled, Diagnostic> {
    let mut compiler = Compiler { compiled: Compiled::default(), span, is_excluded: false };
    let required = compiler.part(pattern, 0)?;
    compiler.push(Instruction::Accept);
    let (shortest, last) = (shortest(pattern), last(pattern, &compiler.compiled.variables));
    Ok(Compiled {
        required,
        shortest,
        has_one_length: shortest > 0 && has_one_length(pattern),
        last,
        ..compiler.compiled
    })
}

struct Compiler {
    compiled: Compiled,
    span: Span,
    is_excluded: bool,
}

type Required = Result<Variables, Diagnostic>;

impl Compiler {
    fn here(&self) -> u32 {
        self.compiled.program.len() as u32
    }

    fn push(&mut self, instruction: Instruction) -> u32 {
        self.compiled.program.push(instruction);
        self.here() - 1
    }

    /// Keeps a place for an instruction whose addresses are not known yet.
    fn reserve(&mut self) -> u32 {
        self.push(Instruction::Accept)
    }

    fn fill(&mut self, address: u32, instruction: Instruction) {
        self.compiled.program[address as usize] = instruction;
    }

    /// `before` is the fewest rows that come before the part.
    fn part(&mut self, pattern: &Pattern, before: u64) -> Required {
        if self.compiled.program.len() > MAX_INSTRUCTIONS {
            let message = format!("this pattern needs more than {MAX_INSTRUCTIONS} instructions");
            return Err(
                Diagnostic::error(self.span, message).help("permute fewer parts, or split it into several triggers")
            );
        }
        match pattern {
            Pattern::Variable(variable) => return self.variable(variable, before),
            Pattern::Start => _ = self.push(Instruction::AtStart),
            Pattern::End(span) => {
                self.compiled.end = Some(*span);
                self.push(Instruction::AtEnd);
            }
            Pattern::Sequence(parts) => return self.sequence(parts, before),
            Pattern::Choice(parts) => {
                return self.choice(parts.len(), |compiler, at| compiler.part(&parts[at], before));
            }
            Pattern::Permute(parts, span) => return self.permute(parts, *span, before),
            Pattern::Exclude(inner, span) => {
                self.compiled.exclusion = Some(*span);
                let outer = std::mem::replace(&mut self.is_excluded, true);
                let required = self.part(inner, before);
                self.is_excluded = outer;
                return required;
            }
            &Pattern::Repeat { ref body, least, most, is_greedy } => {
                return self
                    .repeat(body, least, most, is_greedy, before)
                    .map(|required| if least > 0 { required } else { 0 });
            }
        }
        Ok(0)
    }

    fn variable(&mut self, variable: &Variable, before: u64) -> Required {
        let Compiled { variables, earliest, .. } = &mut self.compiled;
        let at = variables.iter().position(|name| *name == variable.name).unwrap_or(variables.len());
        if at == MAX_VARIABLES {
            let message = format!("a pattern may have at most {MAX_VARIABLES} variables");
            return Err(Diagnostic::error(variable.span, message)
                .help("give rows with the same condition one variable, and repeat it"));
        } else if at == variables.len() {
            variables.push(variable.name.clone());
            earliest.push(before);
        }
        earliest[at] = earliest[at].min(before);
        self.push(Instruction::Row { variable: at as u8, is_excluded: self.is_excluded });
        Ok(1 << at)
    }

    fn sequence<'a>(&mut self, parts: impl IntoIterator<Item = &'a Pattern>, mut before: u64) -> Required {
        parts.into_iter().try_fold(0, |required, part| {
            let more = self.part(part, before)?;
            before = before.saturating_add(shortest(part));
            Ok(required | more)
        })
    }

    fn choice(&mut self, count: usize, mut arm: impl FnMut(&mut Self, usize) -> Required) -> Required {
        let (mut required, mut jumps) = (Variables::MAX, Vec::new());
        for at in 0..count - 1 {
            let fork = self.reserve();
            required &= arm(self, at)?;
            jumps.push(self.reserve());
            self.fill(fork, Instruction::Fork(fork + 1, self.here()));
        }
        required &= arm(self, count - 1)?;
        jumps.into_iter().for_each(|jump| self.fill(jump, Instruction::Jump(self.here())));
        Ok(required)
    }

    fn repeat(&mut self, body: &Pattern, least: u32, most: Option<u32>, is_greedy: bool, before: u64) -> Required {
        let fork = |more, exit| if is_greedy { Instruction::Fork(more, exit) } else { Instruction::Fork(exit, more) };
        let is_plain_loop = least <= 1 && most.is_none() && shortest(body) > 0;
        if is_plain_loop || (least, most) == (0, Some(1)) {
            let skip = (least == 0).then(|| self.reserve());
            let start = self.here();
            let required = self.part(body, before)?;
            if is_plain_loop {
                self.push(fork(start, self.here() + 1));
            }
            skip.into_iter().for_each(|skip| self.fill(skip, fork(start, self.here())));
            return Ok(required);
        }
        if least > MAX_EMPTY_ROUNDS && shortest(body) == 0 {
            let message = format!("a part that can match no rows may be required at most {MAX_EMPTY_ROUNDS} times");
            return Err(Diagnostic::error(self.span, message).help("write `A{0,5000}` in place of `(A?){5000}`"));
        }
        self.push(Instruction::Count);
        let head = self.reserve();
        let required = self.part(body, before)?;
        let exit = self.push(Instruction::Again(head)) + 1;
        self.fill(head, Instruction::Repeat { least, most, is_greedy, exit });
        Ok(required)
    }

    fn permute(&mut self, parts: &[Pattern], span: Span, before: u64) -> Required {
        let is_compact = parts.iter().all(has_one_way);
        if parts.len() > if is_compact { MAX_PERMUTED } else { MAX_SPELT_OUT } {
            let message = format!(
                "PERMUTE takes at most {MAX_PERMUTED} parts, and {MAX_SPELT_OUT} if any has a choice or a varying count"
            );
            return Err(
                Diagnostic::error(span, message).help("write `(A | B | C)+`, and count each variable's rows in DEFINE")
            );
        }
        if !is_compact {
            let orders = orders(parts.len());
            return self.choice(orders.len(), |compiler, at| {
                compiler.sequence(orders[at].iter().map(|&part| &parts[part]), before)
            });
        }
        self.push(Instruction::Count);
        let (head, mut arms, mut required) = (self.reserve(), Vec::new(), 0);
        for part in parts {
            arms.push(self.here());
            required |= self.part(part, before)?;
            self.push(Instruction::Jump(head));
        }
        self.fill(head, Instruction::Permute { arms, exit: self.here() });
        Ok(required)
    }
}

/// Every order of `count` parts, lexicographically.
fn orders(count: usize) -> Vec<Vec<usize>> {
    let longer = |order: Vec<usize>| {
        (0..count).filter(|part| !order.contains(part)).map(|part| [&order[..], &[part]].concat()).collect::<Vec<_>>()
    };
    (0..count).fold(vec![Vec::new()], |orders, _| orders.into_iter().flat_map(longer).collect())
}

/// Whether the pattern takes one fixed sequence of variables.
fn has_one_way(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Variable(_) | Pattern::Start | Pattern::End(_) => true,
        Pattern::Sequence(parts) => parts.iter().all(has_one_way),
        Pattern::Exclude(inner, _) => has_one_way(inner),
        Pattern::Repeat { body, least, most, .. } => *most == Some(*least) && has_one_way(body),
        Pattern::Choice(_) | Pattern::Permute(..) => false,
    }
}

fn shortest(pattern: &Pattern) -> u64 {
    match pattern {
        Pattern::Variable(_) => 1,
        Pattern::Start | Pattern::End(_) => 0,
        Pattern::Sequence(parts) | Pattern::Permute(parts, _) => {
            parts.iter().map(shortest).fold(0, u64::saturating_add)
        }
        Pattern::Choice(parts) => parts.iter().map(shortest).min().unwrap_or(0),
        Pattern::Exclude(inner, _) => shortest(inner),
        Pattern::Repeat { body, least, .. } => shortest(body).saturating_mul((*least).into()),
    }
}

fn has_one_length(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Variable(_) | Pattern::Start | Pattern::End(_) => true,
        Pattern::Sequence(parts) | Pattern::Permute(parts, _) => parts.iter().all(has_one_length),
        Pattern::Choice(parts) => {
            parts.iter().all(|part| has_one_length(part) && shortest(part) == shortest(&parts[0]))
        }
        Pattern::Exclude(inner, _) => has_one_length(inner),
        Pattern::Repeat { body, least, most, .. } => *most == Some(*least) && has_one_length(body),
    }
}

/// For a pattern of one length.
fn last(pattern: &Pattern, variables: &[Text]) -> Variables {
    match pattern {
        Pattern::Variable(variable) => variables.iter().position(|name| *name == variable.name).map_or(0, |at| 1 << at),
        Pattern::Start | Pattern::End(_) => 0,
        Pattern::Sequence(parts) => {
            parts.iter().rfind(|part| shortest(part) > 0).map_or(0, |part| last(part, variables))
        }
        Pattern::Choice(parts) | Pattern::Permute(parts, _) => {
            parts.iter().fold(0, |all, part| all | last(part, variables))
        }
        Pattern::Exclude(body, _) | Pattern::Repeat { body, .. } => last(body, variables),
    }
}

/// The pattern as SQL.
pub fn show(pattern: &Pattern) -> String {
    let joined = |parts: &[Pattern], between| parts.iter().map(show).collect::<Vec<_>>().join(between);
    match pattern {
        Pattern::Variable(variable) => variable.name.to_string(),
        Pattern::Start => "^".into(),
        Pattern::End(_) => "$".into(),
        Pattern::Sequence(parts) => format!("({})", joined(parts, " ")),
        Pattern::Choice(parts) => format!("({})", joined(parts, " | ")),
        Pattern::Permute(parts, _) => format!("PERMUTE({})", joined(parts, ", ")),
        Pattern::Exclude(inner, _) => format!("{{- {} -}}", show(inner)),
        Pattern::Repeat { body, least, most, is_greedy } => {
            let counts = match (least, most) {
                (0, None) => "*".into(),
                (1, None) => "+".into(),
                (0, Some(1)) => "?".into(),
                _ => format!("{{{least},{}}}", most.map(|most| most.to_string()).unwrap_or_default()),
            };
            let body = if matches!(**body, Pattern::Repeat { .. }) { format!("({})", show(body)) } else { show(body) };
            format!("{body}{counts}{}", if *is_greedy { "" } else { "?" })
        }
    }
}
