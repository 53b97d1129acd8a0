// Times in the viewer's zone. Relative ones go by the server's clock, which the viewer's may not match.

// The wording matches that of templatetags/durable_ui.py, which draws each time first.
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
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
  span: (moment) => elapsed(-secondsUntil(moment)),
  countdown: (moment) => (secondsUntil(moment) > 0 ? `${remaining(secondsUntil(moment))} left` : "time is up"),
  relative(moment) {
    const seconds = secondsUntil(moment);
    if (Math.abs(seconds) < 1) return "now";
    return seconds > 0 ? `in ${remaining(seconds)}` : `${elapsed(-seconds)} ago`;
  },
};
let serverAhead = 0;

const secondsUntil = (moment) => (moment - Date.now() - serverAhead) / 1000;

function elapsed(seconds) {
  const [unit, size] = UNITS.find(([unit, size]) => seconds >= size * (unit === "d" ? 2 : 1)) ?? ["s", 1];
  return `${Math.floor(Math.max(0, seconds) / size)} ${unit}`;
}

function remaining(seconds) {
  const step = seconds < 120 ? 1 : seconds < 86400 ? 60 : 3600;
  const rounded = Math.max(1, Math.round(seconds / step)) * step;
  const parts = UNITS.map(([unit, size], index) => [Math.floor((rounded % (UNITS[index - 1]?.[1] ?? Infinity)) / size), unit]);
  return parts.filter(([count]) => count).flat().join(" ");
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
setInterval(() => document.hidden || showTimes(document, "time:is([data-style=relative], [data-style=span], [data-style=countdown])"), 1000);
