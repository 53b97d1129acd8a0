// Times in the viewer's zone. Relative ones go by the server's clock, which the viewer's may not match.

const UNITS = [["d", 86400, 2], ["h", 3600, 1], ["min", 60, 1]];
const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECOND = { ...MINUTE, second: "2-digit" };
const PRECISE = { ...SECOND, fractionalSecondDigits: 3 };
const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const exactly = format({ ...DAY, ...PRECISE, year: "numeric", timeZoneName: "short" });
const STYLES = {
  full: format({ ...DAY, ...SECOND, year: "numeric" }),
  date: format(DAY),
  minute: format(MINUTE),
  "date-minute": format({ ...DAY, ...MINUTE }),
  precise: format(PRECISE),
  span: (moment) => roughly(secondsUntil(moment)),
  relative(moment) {
    const seconds = secondsUntil(moment);
    if (Math.abs(seconds) < 1) return "now";
    return seconds > 0 ? `in ${roughly(seconds)}` : `${roughly(seconds)} ago`;
  },
};
let serverAhead = 0;

const secondsUntil = (moment) => (moment - Date.now() - serverAhead) / 1000;

function roughly(seconds) {
  const [unit, size] = UNITS.find(([, size, least]) => Math.abs(seconds) >= size * least) ?? ["s", 1];
  return `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
}

export function setClock(page) {
  const { now } = page.documentElement.dataset;
  if (now) serverAhead = Date.parse(now) - Date.now();
}

export function showTimes(root, selector = "time[data-style]") {
  for (const time of root.querySelectorAll(selector)) {
    const moment = new Date(time.dateTime);
    const text = STYLES[time.dataset.style](moment);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= exactly(moment);
  }
}

setClock(document);
setInterval(() => document.hidden || showTimes(document, "time[data-style=relative], time[data-style=span]"), 1000);
