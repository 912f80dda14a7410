//! What a run leaves on a disk that dropped some of its data, once the cache has forgotten it.

use std::{collections::BTreeSet, sync::Arc};

use crate::storage::{
    content::Content,
    record::{Action, Body, Change, Id, Node, Record, Scope},
    tree::Tree,
};

/// The writes from operation `since` on that a sync of `scope` would now have to save.
pub fn dirty_writes(record: &Record, scope: &Scope, since: usize) -> Vec<usize> {
    let mut syncs: Vec<(&Scope, usize)> = Vec::new();
    let mut dirty = Vec::new();
    let mut clean_before = since;
    for (index, op) in record.ops.iter().enumerate().rev() {
        match &op.action {
            _ if index < clean_before => break,
            Action::Sync { scope: synced, began } if holds_all_of(synced, scope) => {
                clean_before = clean_before.max(*began)
            }
            Action::Sync { scope, began } => syncs.push((scope, *began)),
            Action::Change(id, Change::Write(write)) => {
                let covers = |scope: &Scope| match scope {
                    Scope::Data(own, range) => own == id && range.start <= write.offset && write.end() <= range.end,
                    scope => scope.includes(*id),
                };
                if covers(scope) && !syncs.iter().rev().any(|&(scope, began)| index < began && covers(scope)) {
                    dirty.push(index);
                }
            }
            _ => {}
        }
    }
    dirty
}

fn holds_all_of(outer: &Scope, inner: &Scope) -> bool {
    match outer {
        Scope::Everything => true,
        Scope::Data(_, range) if *range != (0..u64::MAX) => false,
        _ => outer.inode() == inner.inode(),
    }
}

pub fn tree(record: &Record, dropped: &BTreeSet<usize>) -> Tree {
    let nodes = nodes(record, dropped);
    Tree::walk(|id| Arc::clone(&nodes[id]))
}

/// The files that lost data, as the disk has them.
pub fn damaged_files(record: &Record, dropped: &BTreeSet<usize>) -> Vec<(Id, Content)> {
    let nodes = nodes(record, dropped);
    let ids: BTreeSet<Id> = dropped.iter().filter_map(|&op| Some(record.ops[op].change()?.0)).collect();
    ids.into_iter().filter_map(|id| Some((id, nodes[id].content()?.clone()))).collect()
}

/// A write that was dropped leaves the old bytes, and zeros where it made the file grow.
fn nodes(record: &Record, dropped: &BTreeSet<usize>) -> Vec<Arc<Node>> {
    let mut nodes = record.nodes.clone();
    for (index, (id, change)) in record.ops.iter().enumerate().filter_map(|(index, op)| Some((index, op.change()?))) {
        let node = Arc::make_mut(&mut nodes[id]);
        match (change, &mut node.body) {
            (Change::Write(write), Body::File(content)) if dropped.contains(&index) => content.grow_to(write.end()),
            _ => node.apply(change),
        }
        node.take_time(record, index);
    }
    nodes
}
