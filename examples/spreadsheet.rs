//! `a = b + c`, as in a spreadsheet: `a` follows the other two, and a slow reader sees the latest.

use creditflow::{Var, rt};

fn main() {
    let (b, c) = (Var::new(1), Var::new(2));
    let a = b.combine(&c, |b, c| b + c);
    let mut changes = a.flux();
    let mut shown =
        || rt::block_on(changes.next()).map(Result::unwrap).inspect(|a| println!("a = {a}"));
    assert_eq!(shown(), Some(3));

    b.set(10);
    assert_eq!(shown(), Some(12));

    for value in 1..=100 {
        c.set(value);
    }
    assert_eq!((shown(), a.get()), (Some(110), 110));

    drop((b, c));
    assert_eq!(shown(), None);
}
