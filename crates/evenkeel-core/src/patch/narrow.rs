//! Follows an edit down through the texts, so that only what it touched is parsed.

use std::collections::HashSet;

use serde::ser::Error as _;
use serde_json::{Error, Map, Result, Value};

use super::leaves::MERGE_KEYS;
use super::replay::{Edit, diff_members, diff_value, member_path};
use crate::scan::{MAX_DEPTH, Node};

/// `nodes` are the raw value, and its typed view before and after.
pub(super) fn diff_texts(patch: &mut Vec<Edit>, path: &str, nodes: [Node<'_>; 3]) -> Result<()> {
    if nodes[1].text() == nodes[2].text() {
        return Ok(());
    }
    if path.matches('/').count() > MAX_DEPTH {
        return Err(Error::custom(format!("the edit is more than {MAX_DEPTH} levels deep")));
    }
    if nodes.into_iter().all(Node::is_map) {
        return members(patch, path, nodes);
    }
    if nodes.into_iter().all(Node::is_list) {
        let [raw, before, after] = nodes.map(|node| Vec::from_iter(node.children()));
        if stay_in_place(&raw, &before, &after) {
            for (index, &item) in after.iter().enumerate() {
                let path = || format!("{path}/{index}");
                match before.get(index) {
                    Some(old) if old.text() == item.text() => {}
                    Some(&old) => diff_texts(patch, &path(), [raw[index], old, item])?,
                    None => patch.push(Edit::Add { path: path(), value: parse(item)? }),
                }
            }
            return Ok(());
        }
    }
    let [raw, before, after] = nodes.map(parse);
    diff_value(patch, path, &raw?, &before?, &after?);
    Ok(())
}

fn members(patch: &mut Vec<Edit>, path: &str, nodes: [Node<'_>; 3]) -> Result<()> {
    let all = nodes.map(Node::members);
    let dropped = all[1].keys().filter(|key| !all[2].contains_key(*key));
    for key in dropped.chain(all[2].keys()) {
        match all.each_ref().map(|members| members.get(key).copied()) {
            [_, Some(before), Some(after)] if before.text() == after.text() => {}
            [Some(raw), Some(before), Some(after)] if after.text().starts_with(['{', '[']) => {
                diff_texts(patch, &member_path(path, key), [raw, before, after])?;
            }
            some => {
                let alone = |node: Option<Node<'_>>| -> Result<Map<String, Value>> {
                    node.into_iter().map(|node| Ok((key.to_string(), parse(node)?))).collect()
                };
                let [raw, before, after] = some.map(alone);
                diff_members(patch, path, &raw?, &before?, &after?);
            }
        }
    }
    Ok(())
}

/// Whether each old item has a merge key of its own, and is at the same index in all three. That
/// is the usual edit, and leaves nothing to weigh.
fn stay_in_place(raw: &[Node<'_>], before: &[Node<'_>], after: &[Node<'_>]) -> bool {
    if raw.len() != before.len() || after.len() < before.len() {
        return false;
    }
    let mut seen = HashSet::with_capacity(after.len());
    after.iter().enumerate().all(|(index, &item)| {
        let key = merge_key(item);
        let is_it = |other: Node<'_>| other.text() == item.text() || merge_key(other) == key;
        let is_in_place = |list: &[Node<'_>]| list.get(index).copied().is_none_or(is_it);
        key.is_some() && is_in_place(raw) && is_in_place(before) && seen.insert(key)
    })
}

/// The key's rank, and its value's text.
fn merge_key(item: Node<'_>) -> Option<(usize, &str)> {
    let set = item.children().filter(|member| member.text() != "null");
    let ranked = set.filter_map(|member| {
        let key = member.key();
        Some((MERGE_KEYS.iter().position(|known| *known == key)?, member.text()))
    });
    ranked.min()
}

fn parse(node: Node<'_>) -> Result<Value> {
    serde_json::from_str(node.text())
}
