//! A queue whose entries have stable ids, and may leave it and rejoin in constant time.

use std::ops::{Index, IndexMut};

/// A ring of links by index. Node 0 is its head, and a node outside the queue links to itself.
pub struct Line<T> {
    nodes: Vec<Node<T>>,
    free: Vec<usize>,
}

#[derive(Default)]
struct Node<T> {
    value: T,
    previous: usize,
    next: usize,
}

impl<T: Default> Line<T> {
    pub fn new() -> Self {
        Self { nodes: vec![Node::default()], free: Vec::new() }
    }

    /// Makes an entry, outside the queue.
    pub fn add(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            let id = self.nodes.len();
            self.nodes.push(Node { value: T::default(), previous: id, next: id });
            id
        })
    }

    pub fn remove(&mut self, id: usize) -> T {
        self.leave(id);
        let value = std::mem::take(&mut self[id]);
        self.free.push(id);
        if self.free.len() > 256 && self.free.len() + 1 == self.nodes.len() {
            *self = Self::new();
        }
        value
    }

    pub fn front(&self) -> Option<usize> {
        Some(self.nodes[0].next).filter(|id| *id != 0)
    }

    /// Puts the entry at the back, unless it is in the queue.
    pub fn join(&mut self, id: usize) {
        if self.nodes[id].next == id {
            let last = std::mem::replace(&mut self.nodes[0].previous, id);
            self.nodes[last].next = id;
            (self.nodes[id].previous, self.nodes[id].next) = (last, 0);
        }
    }

    pub fn leave(&mut self, id: usize) {
        let Node { previous, next, .. } = self.nodes[id];
        self.nodes[previous].next = next;
        self.nodes[next].previous = previous;
        (self.nodes[id].previous, self.nodes[id].next) = (id, id);
    }
}

impl<T> Index<usize> for Line<T> {
    type Output = T;

    fn index(&self, id: usize) -> &T {
        &self.nodes[id].value
    }
}

impl<T> IndexMut<usize> for Line<T> {
    fn index_mut(&mut self, id: usize) -> &mut T {
        &mut self.nodes[id].value
    }
}
