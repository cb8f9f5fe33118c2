//! The value that a handler reads and edits.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut, Range};
use std::sync::OnceLock;

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::text::Text;
use crate::patch;
use crate::review::{Denial, decode_text, misfit};
use crate::scan::{MAX_DEPTH, Node};

static ABSENT: Lazy = Lazy::new(None);

/// An object, or a value in one, that is decoded only where you look.
///
/// Index it by key, as a `serde_json::Value`. What is not there reads as absent, and is made once
/// something in it is set. A null member reads as absent too, but stays until you remove it.
///
/// A value of another type than you ask for gives a [`Denial`] with its path. So does all that is reached
/// by a key into something that is no map.
#[derive(Clone)]
pub struct Lazy {
    /// As it was read or set. There is none for a member that is not there.
    pub(super) text: Option<Text>,
    pub(super) parts: OnceLock<Parts>,
    /// Whether its parts may differ from its text.
    pub(super) is_touched: bool,
    /// Whether it stands for a member of `text`, which is no map.
    pub(super) is_impossible: bool,
    /// What a key into it gives, if it is no map.
    no_member: OnceLock<Box<Lazy>>,
}

#[derive(Clone)]
pub(super) enum Parts {
    Map(BTreeMap<String, Member>),
    List { places: Vec<Range<usize>>, items: Vec<Lazy> },
    Scalar,
}

#[derive(Clone)]
pub(super) struct Member {
    /// Where the map's text has it, if that does.
    pub place: Option<Range<usize>>,
    pub value: Lazy,
}

impl Lazy {
    /// Decodes it, with any edits. It is `None` if it is absent or null.
    pub fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, Denial> {
        self.check()?;
        let decoded = match &self.text {
            _ if self.is_nothing() => return Ok(None),
            Some(text) if !self.is_touched => decode_text(text.as_str()),
            _ => decode_text(&encode(self)?),
        };
        decoded.map(Some).map_err(|bad| self.misfit(bad.path.trim_start_matches('.'), bad.cause))
    }

    /// Whether it is missing or null.
    pub fn is_absent(&self) -> Result<bool, Denial> {
        self.check().map(|()| self.is_nothing())
    }

    /// The items of a list. One that is absent has none.
    pub fn items(&self) -> Result<&[Self], Denial> {
        self.check()?;
        match self.parts() {
            Some(Parts::List { items, .. }) => Ok(items),
            _ if self.is_nothing() => Ok(&[]),
            _ => Err(self.misfit("", "expected a list".into())),
        }
    }

    /// The members of a map, in the order of their keys. One that is absent has none.
    pub fn members(&self) -> Result<impl Iterator<Item = (&str, &Self)>, Denial> {
        self.check()?;
        let members = match self.parts() {
            Some(Parts::Map(members)) => Some(members),
            _ if self.is_nothing() => None,
            _ => return Err(self.misfit("", NO_MAP.into())),
        };
        let members = members.into_iter().flatten().map(|(key, it)| (key.as_str(), &it.value));
        Ok(members.filter(|(_, value)| !value.is_nothing()))
    }

    /// Replaces it whole, also with what `value`'s type does not know. To keep that, set its members.
    /// `None` removes it, and `serde_json::Value::Null` makes it null.
    pub fn set(&mut self, value: impl Serialize) -> Result<(), Denial> {
        self.check()?;
        let new = Self::encoded(value)?;
        if self.is_touched
            || self.text.as_ref().map(Text::as_str) != new.text.as_ref().map(Text::as_str)
        {
            *self = new;
        }
        Ok(())
    }

    /// Takes a member out of a map, if it is there.
    pub fn remove(&mut self, key: &str) -> Result<(), Denial> {
        self[key].set(None::<()>)
    }

    /// The items of a list, to edit or reorder.
    pub fn items_mut(&mut self) -> Result<&mut [Self], Denial> {
        Ok(self.list()?)
    }

    /// Adds an item at the end of a list.
    pub fn push(&mut self, item: impl Serialize) -> Result<(), Denial> {
        self.insert(usize::MAX, item)
    }

    /// Adds an item to a list, at `index` or else at the end.
    pub fn insert(&mut self, index: usize, item: impl Serialize) -> Result<(), Denial> {
        let (item, items) = (Self::encoded(item)?, self.list()?);
        items.insert(index.min(items.len()), item);
        Ok(())
    }

    /// Keeps the items of a list for which `keep` holds. If that fails, they all stay.
    pub fn retain(
        &mut self,
        keep: impl FnMut(&Self) -> Result<bool, Denial>,
    ) -> Result<(), Denial> {
        let items = self.list()?;
        let mut kept = items.iter().map(keep).collect::<Result<Vec<_>, _>>()?.into_iter();
        items.retain(|_| kept.next() == Some(true));
        Ok(())
    }

    pub(super) const fn new(text: Option<Text>) -> Self {
        Self {
            text,
            parts: OnceLock::new(),
            is_touched: false,
            is_impossible: false,
            no_member: OnceLock::new(),
        }
    }

    pub(super) fn is_nothing(&self) -> bool {
        match self.parts.get() {
            _ if self.is_impossible || self.has_content() => false,
            Some(Parts::Map(members)) => members.values().all(|member| member.value.is_missing()),
            Some(Parts::List { items, .. }) => items.is_empty(),
            Some(Parts::Scalar) | None => true,
        }
    }

    /// Whether it is an explicit null.
    pub(super) fn is_null(&self) -> bool {
        self.text.is_some() && self.is_nothing()
    }

    fn is_missing(&self) -> bool {
        self.text.is_none() && self.is_nothing()
    }

    pub(super) fn has_content(&self) -> bool {
        !self.is_impossible && self.text.as_ref().is_some_and(|text| text.as_str() != "null")
    }

    fn misfit(&self, inner_path: &str, cause: String) -> Denial {
        let own = self.text.as_ref().map(Text::path).unwrap_or_default();
        let needs_dot = !own.is_empty() && !inner_path.is_empty() && !inner_path.starts_with('[');
        misfit([own.as_str(), if needs_dot { "." } else { "" }, inner_path].concat(), cause)
    }

    fn encoded(value: impl Serialize) -> Result<Self, Denial> {
        let json = patch::encode(&value, 0).map_err(unencodable)?;
        let is_none = json == "null" && patch::is_none(&value);
        Ok(Self::new((!is_none).then(|| Text::of(json))))
    }

    /// Fails if it was reached by a key into what is no map, or has had a member assigned so.
    pub(super) fn check(&self) -> Result<(), Denial> {
        let was_assigned = self.no_member.get().is_some_and(|member| !member.is_impossible);
        if self.is_impossible || was_assigned {
            Err(self.misfit("", NO_MAP.into()))
        } else {
            Ok(())
        }
    }

    /// Something that is absent has none, until it is used as a map or a list.
    fn parts(&self) -> Option<&Parts> {
        match &self.text {
            Some(text) if self.has_content() => Some(self.parts.get_or_init(|| parts_of(text))),
            _ => self.parts.get(),
        }
    }

    fn list(&mut self) -> Result<&mut Vec<Self>, Denial> {
        if self.items()?.is_empty() && self.is_nothing() {
            self.parts = Parts::List { places: Vec::new(), items: Vec::new() }.into();
        }
        self.is_touched = true;
        match self.parts.get_mut() {
            Some(Parts::List { items, .. }) => Ok(items),
            _ => Err(Denial::failed("a list has no items")),
        }
    }

    fn no_member(&self) -> &Self {
        self.no_member.get_or_init(|| impossible(&self.text))
    }
}

const NO_MAP: &str = "expected a map";

fn impossible(text: &Option<Text>) -> Box<Lazy> {
    Box::new(Lazy { is_impossible: true, ..Lazy::new(text.clone()) })
}

fn parts_of(text: &Text) -> Parts {
    let node = text.node();
    if node.is_map() {
        let mut members = BTreeMap::new();
        for (child, inner) in text.children() {
            let member = Member { place: Some(inner.place.clone()), value: Lazy::new(Some(inner)) };
            members.insert(child.key().into_owned(), member);
        }
        Parts::Map(members)
    } else if node.is_list() {
        let texts = Vec::from_iter(text.children().map(|(_, inner)| inner));
        let places = texts.iter().map(|item| item.place.clone()).collect();
        Parts::List { places, items: texts.into_iter().map(|item| Lazy::new(Some(item))).collect() }
    } else {
        Parts::Scalar
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<String, Denial> {
    serde_json::to_string(value).map_err(unencodable)
}

fn unencodable(error: serde_json::Error) -> Denial {
    Denial::failed(format!("cannot encode a value: {error}"))
}

impl Index<&str> for Lazy {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        match self.parts() {
            _ if self.is_impossible => self,
            Some(Parts::Map(members)) => members.get(key).map_or(&ABSENT, |member| &member.value),
            _ if self.is_nothing() => &ABSENT,
            _ => self.no_member(),
        }
    }
}

impl IndexMut<&str> for Lazy {
    fn index_mut(&mut self, key: &str) -> &mut Self {
        if self.is_impossible {
            return self;
        }
        if !matches!(self.parts(), Some(Parts::Map(_))) && self.is_nothing() {
            self.parts = Parts::Map(BTreeMap::new()).into();
        }
        self.is_touched = true;
        let Self { parts, no_member, text, .. } = self;
        if let Some(Parts::Map(members)) = parts.get_mut() {
            let absent = || Member { place: None, value: Self::new(None) };
            return &mut members.entry(key.to_owned()).or_insert_with(absent).value;
        }
        no_member.get_or_init(|| impossible(text));
        no_member.get_mut().expect("it has just been set")
    }
}

impl Serialize for Lazy {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.check().map_err(S::Error::custom)?;
        match (self.parts.get().filter(|_| self.is_touched), &self.text) {
            _ if self.is_missing() => to.serialize_none(),
            _ if self.is_null() => to.serialize_unit(),
            (Some(Parts::Map(members)), _) => {
                let members = members.iter().map(|(key, member)| (key, &member.value));
                to.collect_map(members.filter(|(_, value)| !value.is_missing()))
            }
            (Some(Parts::List { items, .. }), _) => to.collect_seq(items),
            (_, text) => {
                let text = text.as_ref().map_or("null", Text::as_str);
                serde_json::from_str::<&RawValue>(text).map_err(S::Error::custom)?.serialize(to)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Lazy {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(from)?.into();
        if Node::of(&json).is_too_deep() {
            return Err(D::Error::custom(format!("it is more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self::new(Some(Text::of(json.into()))))
    }
}

impl fmt::Debug for Lazy {
    /// Leaves out what it holds, which may be a Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").field("is_absent", &self.is_nothing()).finish_non_exhaustive()
    }
}
