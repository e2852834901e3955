use std::fmt::Write;

/// One bar for each ratio, on a logarithmic scale from 0.25.
pub fn svg(rows: &[(String, f64)]) -> String {
    let x = |ratio: f64| 560.0 + 80.0 * ratio.clamp(0.25, 6.0).log2();
    let height = 24 * rows.len() + 64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='810' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='22' font-weight='bold'>Speed-up over the fastest comparable crate (2x means half the time)</text>\n"
    );
    for ratio in [0.5, 1.0, 2.0, 4.0] {
        let (x, bottom) = (x(ratio), height - 24);
        let line = format!("<path d='M{x} 34V{bottom}' stroke='#ccc'/>");
        writeln!(
            svg,
            "{line}<text x='{x}' y='{}' text-anchor='middle'>{ratio}x</text>",
            bottom + 16
        )
        .unwrap();
    }
    for (row, (name, ratio)) in rows.iter().enumerate() {
        let (y, name, end) = (24 * row + 40, name.replace('`', "").replace('<', "&lt;"), x(*ratio));
        let (left, width) = (end.min(x(1.0)), (end - x(1.0)).abs());
        let colour = if *ratio >= 1.0 { "#2a7ab0" } else { "#d9822b" };
        writeln!(
            svg,
            "<text x='390' y='{0}' text-anchor='end'>{name}</text>\
             <rect x='{left:.0}' y='{y}' width='{width:.0}' height='16' fill='{colour}'/>\
             <text x='{1:.0}' y='{0}'>{ratio:.2}</text>",
            y + 13,
            end.max(x(1.0)) + 6.0
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
