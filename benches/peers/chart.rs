use std::fmt::Write;

/// One bar for each ratio, on a logarithmic scale from 0.5, with a mark at its goal.
pub fn svg(rows: &[(String, f64, f64)]) -> String {
    let x = |ratio: f64| 370.0 + 70.0 * ratio.clamp(0.5, 32.0).log2();
    let height = 24 * rows.len() + 64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='22' font-weight='bold'>Times as fast as the fastest peer (log scale; the mark is the goal)</text>\n"
    );
    for ratio in [1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, bottom) = (x(ratio), height - 24);
        let line = format!("<path d='M{x} 34V{bottom}' stroke='#ccc'/>");
        writeln!(
            svg,
            "{line}<text x='{x}' y='{}' text-anchor='middle'>{ratio}x</text>",
            bottom + 16
        )
        .unwrap();
    }
    for (row, (name, ratio, goal)) in rows.iter().enumerate() {
        let (y, name, end, mark) = (24 * row + 40, name.replace('`', ""), x(*ratio), x(*goal));
        let (left, width) = (end.min(x(1.0)), (end - x(1.0)).abs());
        let colour = if ratio >= goal { "#2a7ab0" } else { "#d9822b" };
        writeln!(
            svg,
            "<text x='290' y='{0}' text-anchor='end'>{name}</text>\
             <rect x='{left:.0}' y='{y}' width='{width:.0}' height='16' fill='{colour}'/>\
             <path d='M{mark:.0} {1}v20' stroke='black' stroke-width='2'/>\
             <text x='{2:.0}' y='{0}'>{ratio:.1}</text>",
            y + 13,
            y - 2,
            end.max(mark) + 6.0
        )
        .unwrap();
    }
    svg + "</svg>\n"
}
