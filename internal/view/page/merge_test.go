package page

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"cltap/internal/testenv"
	"cltap/trace"
)

type decoded struct {
	mark
	count, failures uint64
	details         string
}

var elements = regexp.MustCompile(`class="(?:marks|details)" data-count="(\d+)">([^<]*)<`)

// decode reads the marks back from a page.
func decode(t *testing.T, page string) (all []decoded) {
	t.Helper()
	decompress := func(text string) []byte {
		decompressor, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
		testenv.Must(t, err)
		content, err := io.ReadAll(decompressor)
		testenv.Must(t, err)
		return content
	}
	starts := map[int]int64{}
	for found := elements.FindAllStringSubmatch(page, -1); len(found) > 0; found = found[2:] {
		count, _ := strconv.Atoi(found[0][1])
		chunk, columns := make([]decoded, count), bytes.NewReader(decompress(found[0][2]))
		next := func() uint64 {
			n, err := binary.ReadUvarint(columns)
			testenv.Must(t, err)
			return n
		}
		details := strings.Split(string(decompress(found[1][2])), "\x00")
		for column := range columnCount {
			for i := range chunk {
				switch m := &chunk[i]; {
				case column == rowColumn:
					m.row, m.details = int(next()), details[i]
				case column == flagsColumn:
					m.flags = next()
				case column == startColumn:
					n := next()
					starts[m.row] += int64(n>>1) ^ -int64(n&1)
					m.start = starts[m.row]
				case column == durationColumn:
					m.end = m.start + int64(next())
				case column != mergedColumn:
					next()
				case m.flags&merged != 0:
					m.count, m.failures = next(), next()
				default:
					m.count, m.failures = 1, m.flags&failed
				}
			}
		}
		all = append(all, chunk...)
	}
	return all
}

func TestMergingFitsTheLimitAndLosesNoEvent(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var given []mark
		var markCounter markCounter
		var clocks [3]int64
		var failures uint64
		for i := range 100 + random.IntN(3000) {
			m := mark{row: min(i, random.IntN(3), len(markCounter.last)), flags: getFlag(random.IntN(50) == 0, failed)}
			m.start = clocks[m.row] + random.Int64N(1<<random.IntN(12))
			m.end = m.start + random.Int64N(1<<random.IntN(16))
			failures += m.flags
			m.isPinned, clocks[m.row] = m.flags != 0 && failures <= 5, m.end
			given = append(given, m)
			testenv.Must(t, markCounter.visit(&m, nil))
		}
		maxMarkCount := 20 + random.IntN(2000)
		write := func(level int) []decoded {
			var page strings.Builder
			g := &merger{scanner: &scanner{limits: pageLimits}, level: level, out: newEncoder(&page, 0, pageLimits)}
			for i := range given {
				testenv.Must(t, g.visit(&given[i], &trace.Range{Name: fmt.Sprint(i)}))
			}
			testenv.Must(t, g.finish())
			return decode(t, page.String())
		}
		level := markCounter.chooseLevel(maxMarkCount)
		marks := write(level)
		if len(marks) > maxMarkCount || level > 0 && len(write(level-1)) <= maxMarkCount {
			t.Fatalf("seed %d: level %d, with %d marks, is not the finest that fits %d", seed, level, len(marks), maxMarkCount)
		}

		var rows [3][]mark
		for _, m := range given {
			rows[m.row] = append(rows[m.row], m)
		}
		for _, m := range marks {
			held := rows[m.row][:m.count]
			rows[m.row] = rows[m.row][m.count:]
			index, _ := strconv.Atoi(m.details)
			shown, failures := given[index], uint64(0)
			for _, event := range held {
				failures += event.flags
				if event.isPinned && m.count > 1 || m.failures == 0 && event.end-event.start > shown.end-shown.start {
					t.Fatalf("seed %d: %+v hides %+v", seed, m, event)
				}
			}
			if m.start != held[0].start || m.end != held[m.count-1].end || m.failures != failures || m.flags&failed != shown.flags {
				t.Fatalf("seed %d: %+v does not stand for %+v", seed, m, held)
			}
		}
		if left := len(rows[0]) + len(rows[1]) + len(rows[2]); left > 0 {
			t.Fatalf("seed %d: %d events are in no mark", seed, left)
		}
	}
}

func TestThePageSaysWhichLimitsWereMet(t *testing.T) {
	files := testenv.Setup{Attach: testenv.Proxy}.Run(t, testenv.Example(t, "callstorm"), "launch", "5000", "3").Succeeded(t).Traces
	notes := map[string]func(*limits){
		"are merged":      func(l *limits) { l.marks = 1000 },
		"share a row":     func(l *limits) { l.rows = 2 },
		"were left out":   func(l *limits) { l.details = 1 },
		"different names": func(l *limits) { l.labels = 1 },
	}
	var events uint64
	for met, tighten := range notes {
		limits := pageLimits
		tighten(&limits)
		var page strings.Builder
		p, err := read(files, nil, io.Discard, limits)
		testenv.Must(t, err)
		testenv.Must(t, p.Write(&page))
		_, timeline, _ := strings.Cut(page.String(), `id="data">`)
		timeline, _, _ = strings.Cut(timeline, "</script>")
		for note := range notes {
			if strings.Contains(timeline, note) != (note == met) {
				t.Errorf("want only %q in %s", met, timeline)
			}
		}
		var sum uint64
		for _, m := range decode(t, page.String()) {
			sum += m.count
		}
		if sum <= p.report.Calls || events != 0 && sum != events {
			t.Errorf("with %q the marks hold %d events; others held %d, and there are %d calls", met, sum, events, p.report.Calls)
		}
		events = sum
	}
}
