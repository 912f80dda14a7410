//! Sets apart the entries that no operation bears on, so that the work for a state does not grow with them.

use std::{collections::BTreeMap, sync::Arc};

use crate::storage::record::{Body, Change, Id, Node, ROOT, Record, Untouched};

pub fn set_apart(record: &mut Record) {
    let mut is_touched = vec![false; record.nodes.len()];
    is_touched[ROOT] = true;
    for (id, change) in record.ops.iter().filter_map(|op| op.change()) {
        is_touched[id] = true;
        let Change::Names { names, .. } = change else { continue };
        for (name, new) in names {
            let old = record.nodes[id].entries().and_then(|entries| entries.get(name));
            new.iter().chain(old).for_each(|&id| is_touched[id] = true);
        }
    }
    let mut is_done = vec![false; record.nodes.len()];
    // A folder that was moved in is no entry of any at the start.
    for id in 0..record.nodes.len() {
        split(&mut record.nodes, id, &mut is_touched, &mut is_done);
    }
}

fn split(nodes: &mut [Arc<Node>], folder: Id, is_touched: &mut [bool], is_done: &mut [bool]) {
    if nodes[folder].entries().is_none() || std::mem::replace(&mut is_done[folder], true) {
        return;
    }
    let entries = nodes[folder].entries().cloned().unwrap_or_default();
    entries.values().for_each(|&id| split(nodes, id, is_touched, is_done));
    let (changing, rest): (BTreeMap<_, _>, BTreeMap<_, _>) = entries.into_iter().partition(|&(_, id)| is_touched[id]);
    is_touched[folder] |= !changing.is_empty();
    let entries: BTreeMap<_, _> = rest.into_iter().map(|(name, id)| (name, (id, Arc::clone(&nodes[id])))).collect();
    let room = entries.values().map(|(_, node)| node.room()).sum();
    let node = Arc::make_mut(&mut nodes[folder]);
    node.body = Body::Folder(changing);
    node.untouched = (!entries.is_empty()).then(|| Arc::new(Untouched { entries, room }));
}
