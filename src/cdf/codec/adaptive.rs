//! Adaptive Huffman coding (the FGK algorithm), in the variant that the format fixes.
//!
//! Both sides keep one tree in a list of falling weight, with siblings side by side. It begins
//! with [`END`] and [`ESCAPE`]; a byte's first appearance is `ESCAPE` and its eight bits. All
//! weights are halved when their sum reaches 2^15.

use std::io::{self, BufRead, Write};

use super::bits::{BitReader, BitWriter, Code, END, next_byte};

const ESCAPE: usize = 257;
const ROOT: usize = 0;

#[derive(Clone, Copy)]
enum CodeNode {
    Symbol(usize),
    /// The index of the child for bit 0. The child for bit 1 follows it.
    Pair(usize),
}

struct CodeTree {
    nodes: Vec<(u32, CodeNode)>,
    parent_of: [usize; 2 * (ESCAPE + 1)],
    leaf_of: [Option<usize>; ESCAPE + 1],
}

impl CodeTree {
    fn new() -> Self {
        let nodes =
            vec![(2, CodeNode::Pair(1)), (1, CodeNode::Symbol(END)), (1, CodeNode::Symbol(ESCAPE))];
        let mut tree = Self { nodes, parent_of: [ROOT; _], leaf_of: [None; _] };
        tree.relink(0..3);
        tree
    }

    /// Points whatever these nodes hold back at them.
    fn relink(&mut self, indexes: impl IntoIterator<Item = usize>) {
        for index in indexes {
            match self.nodes[index].1 {
                CodeNode::Symbol(symbol) => self.leaf_of[symbol] = Some(index),
                CodeNode::Pair(first) => self.parent_of[first..first + 2].fill(index),
            }
        }
    }

    /// Makes the lightest leaf the sibling of a new one, which weighs nothing yet.
    fn introduce(&mut self, symbol: usize) {
        let last = self.nodes.len() - 1;
        self.nodes.extend([self.nodes[last], (0, CodeNode::Symbol(symbol))]);
        self.nodes[last].1 = CodeNode::Pair(last + 1);
        self.relink(last..last + 3);
    }

    fn count(&mut self, symbol: usize) {
        if self.nodes[ROOT].0 == 1 << 15 {
            self.halve();
        }
        let mut index = self.leaf_of[symbol].expect("the symbol was introduced");
        while index != ROOT {
            self.nodes[index].0 += 1;
            let weight = self.nodes[index].0;
            let lighter = self.nodes[1..index].iter().rev().take_while(|node| node.0 < weight);
            let front = index - lighter.count();
            if front != index {
                self.nodes.swap(front, index);
                self.relink([front, index]);
            }
            index = self.parent_of[front];
        }
        self.nodes[ROOT].0 += 1;
    }

    /// Builds the tree anew from the halved leaves, lightest pair first. A new inner node goes
    /// before others of its weight.
    fn halve(&mut self) {
        let total = self.nodes.len();
        let leaves = self.nodes.iter().rev().filter(|node| matches!(node.1, CodeNode::Symbol(_)));
        let mut rising: Vec<_> =
            leaves.map(|&(weight, holds)| (weight.div_ceil(2), holds)).collect();
        for pair in (0..total - 1).step_by(2) {
            let weight = rising[pair].0 + rising[pair + 1].0;
            let index = rising.partition_point(|node| node.0 <= weight);
            rising.insert(index, (weight, CodeNode::Pair(total - 2 - pair)));
        }
        rising.reverse();
        self.nodes = rising;
        self.relink(0..total);
    }

    fn code(&self, mut index: usize) -> Code {
        let mut code = Code::default();
        while index != ROOT {
            code.prepend(index.is_multiple_of(2));
            index = self.parent_of[index];
        }
        code
    }
}

pub fn decode(input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let (mut tree, mut bits) = (CodeTree::new(), BitReader::new(input));
    loop {
        let mut index = ROOT;
        let mut symbol = loop {
            match tree.nodes[index].1 {
                CodeNode::Symbol(END) => return Ok(()),
                CodeNode::Symbol(symbol) => break symbol,
                CodeNode::Pair(first) => index = first + bits.bit()?,
            }
        };
        if symbol == ESCAPE {
            symbol = (0..8).try_fold(0, |byte, _| bits.bit().map(|bit| byte << 1 | bit))?;
            if tree.leaf_of[symbol].is_some() {
                return Err(io::Error::other("a byte is introduced twice"));
            }
            tree.introduce(symbol);
        }
        out.write_all(&[symbol as u8])?;
        tree.count(symbol);
    }
}

pub fn encode(mut input: impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let (mut tree, mut bits) = (CodeTree::new(), BitWriter::new(out));
    loop {
        let symbol = next_byte(&mut input)?.map_or(END, usize::from);
        let leaf = tree.leaf_of[symbol];
        bits.put(tree.code(leaf.or(tree.leaf_of[ESCAPE]).expect("ESCAPE is always there")))?;
        if symbol == END {
            return bits.finish();
        }
        if leaf.is_none() {
            bits.put(Code { bits: symbol as u64, length: 8 })?;
            tree.introduce(symbol);
        }
        tree.count(symbol);
    }
}
