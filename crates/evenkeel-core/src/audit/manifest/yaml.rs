//! YAML as kubectl reads it, with line numbers and within limits.

use std::collections::{BTreeMap, HashMap};

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, StrInput};
use serde_json::{Map, Value};

use super::Problem;
use crate::audit::Object;

/// The deepest CRD schemas nest about 50 levels.
const MAX_DEPTH: usize = 200;

/// How much anchors and aliases may copy in one file, in bytes of memory.
const MAX_COPIED: usize = 128 << 20;
const NODE_WEIGHT: usize = 64;

/// Lines are kept this deep: enough for a webhook's `caBundle` inside a `List`.
const LINE_DEPTH: usize = 7;

pub(super) fn parse(text: &str) -> Result<Vec<Object>, Problem> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        lines: BTreeMap::new(),
        copied: 0,
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (event, span) if event.is_node() => {
                let value = reader.node(event, span, &mut String::new(), 0)?.value;
                documents.push(Object {
                    value,
                    lines: std::mem::take(&mut reader.lines),
                    ..Object::default()
                });
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    lines: BTreeMap<String, usize>,
    copied: usize,
}

/// A value, with what a copy of it would cost.
#[derive(Clone, Default)]
struct Node {
    value: Value,
    weight: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Problem> {
        let broken = |error: ScanError| {
            (error.marker().line(), format!("this is not valid YAML: {}", error.info()))
        };
        loop {
            let (event, span) =
                self.parser.next().ok_or((1, "the YAML ends early".into()))?.map_err(broken)?;
            let closes = matches!(event, Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd);
            if event.is_node() || closes {
                return Ok((event, span));
            }
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        span: Span,
        path: &mut String,
        depth: usize,
    ) -> Result<Node, Problem> {
        let line = span.start.line();
        let too_deep = || (line, format!("this nests deeper than the limit of {MAX_DEPTH} levels"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if depth <= LINE_DEPTH {
            self.lines.entry(path.clone()).or_insert(line);
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar(text, style, _, tag) => {
                let typed = style == ScalarStyle::Plain
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = typed.then(|| plain_scalar(&text)).flatten();
                Node {
                    weight: NODE_WEIGHT + text.len(),
                    value: value.unwrap_or_else(|| text.into()),
                    height: 0,
                }
            }
            Event::SequenceStart(..) => self.sequence(path, depth)?,
            Event::MappingStart(..) => self.mapping(path, depth)?,
            alias => {
                let anchored = alias.alias_id().and_then(|id| self.anchors.get(&id));
                let anchored =
                    anchored.ok_or((line, "this alias has no finished anchor before it".into()))?;
                if depth + anchored.height > MAX_DEPTH {
                    return Err(too_deep());
                }
                copy(anchored, &mut self.copied, line)?
            }
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, copy(&node, &mut self.copied, line)?);
        }
        Ok(node)
    }

    fn sequence(&mut self, path: &mut String, depth: usize) -> Result<Node, Problem> {
        let (mut items, mut node) = (Vec::new(), Node { weight: NODE_WEIGHT, ..Node::default() });
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                return Ok(Node { value: items.into(), ..node });
            }
            let item = self.child(event, span, path, &items.len().to_string(), depth)?;
            items.push(node.adopt(item));
        }
    }

    fn mapping(&mut self, path: &mut String, depth: usize) -> Result<Node, Problem> {
        let (mut members, mut node) = (Map::new(), Node { weight: NODE_WEIGHT, ..Node::default() });
        loop {
            let (event, span) = self.next()?;
            if !event.is_node() {
                members.retain(|_, value| !value.is_null());
                return Ok(Node { value: members.into(), ..node });
            }
            let merges = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, span, depth)?;
            // A member is at its key's line, though its value may start on the next.
            let (event, _) = self.next()?;
            let value = node.adopt(self.child(event, span, path, &key, depth)?);
            node.weight += NODE_WEIGHT + key.len();
            match value {
                Value::Array(sources) if merges => {
                    sources.into_iter().for_each(|source| merge(&mut members, source))
                }
                source if merges => merge(&mut members, source),
                value => _ = members.insert(key, value),
            }
        }
    }

    fn key(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<String, Problem> {
        if let (Some((text, _)), None) = (event.scalar(), event.anchor_id()) {
            return Ok(text.to_owned());
        }
        match self.node(event, span, &mut String::new(), depth + LINE_DEPTH + 1)?.value {
            Value::String(key) => Ok(key),
            Value::Array(_) | Value::Object(_) => {
                Err((span.start.line(), "a key must be a string".into()))
            }
            scalar => Ok(scalar.to_string()),
        }
    }

    fn child(
        &mut self,
        event: Event<'a>,
        span: Span,
        path: &mut String,
        step: &str,
        depth: usize,
    ) -> Result<Node, Problem> {
        let length = path.len();
        // No field that a finding points at has a long name, and each line's entry copies its path.
        if depth < LINE_DEPTH {
            path.extend(['/'].into_iter().chain(step.chars().take(40)));
        }
        let child = self.node(event, span, path, depth + 1);
        path.truncate(length);
        child
    }
}

impl Node {
    fn adopt(&mut self, child: Self) -> Value {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

fn copy(node: &Node, copied: &mut usize, line: usize) -> Result<Node, Problem> {
    *copied += node.weight;
    match *copied > MAX_COPIED {
        true => Err((line, format!("aliases expand past the limit of {} MiB", MAX_COPIED >> 20))),
        false => Ok(node.clone()),
    }
}

fn merge(members: &mut Map<String, Value>, source: Value) {
    if let Value::Object(source) = source {
        source.into_iter().for_each(|(key, value)| _ = members.entry(key).or_insert(value));
    }
}

/// What an unquoted scalar is, unless it is a string. kubectl follows YAML 1.1, where `no` is
/// false.
fn plain_scalar(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            let radix =
                |prefix, radix| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
            let integer = radix("0x", 16)
                .or_else(|| radix("0o", 8))
                .or_else(|| radix("0", 8))
                .or_else(|| radix("", 10));
            let number = digits.parse::<f64>().ok().filter(|number| number.is_finite());
            // kubectl sends 443.0 as 443.
            let whole = number.filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
            integer.or(whole.map(|whole| whole as i64)).map(Value::from).or(number.map(Value::from))
        }
        _ => None,
    }
}
