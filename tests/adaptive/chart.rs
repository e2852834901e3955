use crate::service::Service;

/// The limit, given ten times a second, against the service's workers.
pub fn svg(service: &Service, limits: &[usize]) -> String {
    let most = limits.iter().max().unwrap().next_multiple_of(25);
    let x = |seconds: f64| 44.0 + 716.0 * seconds / service.seconds;
    let y = |calls: usize| 250.0 - 210.0 * calls as f64 / most as f64;
    let line = |calls: &dyn Fn(usize) -> usize| -> String {
        let step = |tenth| format!("H{:.1}V{:.0}", x(tenth as f64 / 10.0), y(calls(tenth)));
        let changes = (1..limits.len()).filter(|tenth| calls(*tenth) != calls(tenth - 1));
        let steps: String = changes.map(step).collect();
        format!("M{} {:.0}{steps}H{}", x(0.0), y(calls(0)), x(service.seconds))
    };
    let workers = line(&|tenth| (service.shape)(tenth as f64 / 10.0).0);
    let limit = line(&|tenth| limits[tenth]);
    let rows = (0..=most).step_by(25).map(|calls| {
        let (y, label) = (y(calls), "x='38' dy='4' text-anchor='end'");
        format!("<path d='M44 {y:.0}H760' stroke='#ddd'/><text y='{y:.0}' {label}>{calls}</text>\n")
    });
    let columns = (0..=service.seconds as u32).step_by(20).map(|at| {
        format!("<text x='{:.0}' y='270' text-anchor='middle'>{at} s</text>\n", x(at.into()))
    });
    let axes: String = rows.chain(columns).collect();
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='790' height='280' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='44' y='22' font-weight='bold' fill='#2a7ab0'>The adaptive limit</text>\n\
         <text x='200' y='22' font-weight='bold' fill='#d9822b'>The service's workers</text>\n\
         {axes}<path d='{workers}' fill='none' stroke='#d9822b' stroke-width='2.5'/>\n\
         <path d='{limit}' fill='none' stroke='#2a7ab0'/>\n</svg>\n"
    )
}
