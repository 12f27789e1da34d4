package metrics

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"cltap/exporters/spans"
)

// Encoder makes OpenTelemetry points from the snapshots of one process. Any goroutine may use a copy of it.
type Encoder struct {
	// IsDelta selects delta temporality for counters and histograms. Up-down counters are always cumulative.
	IsDelta bool

	resource  *resource.Resource
	startTime int64
}

// point is a series' value over the interval that begins at startTime.
type point struct {
	seriesValue
	key        seriesKey
	startTime  int64
	hasExtrema bool
	exemplars  []exemplar
}

// Encode returns the points of a snapshot. previous is the last snapshot that the destination accepted, or nil.
func (e Encoder) Encode(current, previous *Snapshot) *metricdata.ResourceMetrics {
	return e.encodePoints(current, current.Time, func(kind instrumentKind, p *point) bool {
		p.exemplars, p.hasExtrema = current.exemplars[p.key], true
		if !e.IsDelta || !kind.isMonotonic() || previous == nil {
			return true
		}
		earlier := previous.Series[p.key]
		p.Number -= earlier.Number
		p.Histogram.subtract(earlier.Histogram)
		p.startTime, p.hasExtrema = previous.Time, earlier.isZero()
		return !p.isZero()
	})
}

// EncodeZeros returns a point of value 0 at the given time for each counter and histogram that previous lacks, or nil
// if there is none. Prometheus computes an increase between two samples, so without these it would miss the first.
func (e Encoder) EncodeZeros(current, previous *Snapshot, at int64) *metricdata.ResourceMetrics {
	if e.IsDelta {
		return nil
	}
	data := e.encodePoints(current, max(at, e.startTime+1), func(kind instrumentKind, p *point) bool {
		isNew := kind.isMonotonic() && !p.isZero()
		if previous != nil {
			_, exists := previous.Series[p.key]
			isNew = isNew && !exists
		}
		p.seriesValue = seriesValue{}
		return isNew
	})
	if len(data.ScopeMetrics[0].Metrics) == 0 {
		return nil
	}
	return data
}

// encodePoints passes the cumulative point of each series to adjust, and encodes those for which it returns true.
func (e Encoder) encodePoints(snapshot *Snapshot, at int64, adjust func(instrumentKind, *point) bool,
) *metricdata.ResourceMetrics {
	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: spans.Scope}}
	for _, i := range instruments {
		var points []point
		for key, value := range snapshot.Series {
			if key.metric != i.name {
				continue
			}
			if p := (point{seriesValue: value, key: key, startTime: e.startTime}); adjust(i.kind, &p) {
				points = append(points, p)
			}
		}
		if len(points) == 0 {
			continue
		}
		slices.SortFunc(points, func(a, b point) int { return compareKeys(a.key, b.key) })
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{
			Name: i.name, Unit: i.unit, Description: i.description, Data: e.aggregate(i, points, time.Unix(0, at)),
		})
	}
	return &metricdata.ResourceMetrics{Resource: e.resource, ScopeMetrics: []metricdata.ScopeMetrics{scope}}
}

func (e Encoder) aggregate(i instrument, points []point, at time.Time) metricdata.Aggregation {
	temporality := metricdata.CumulativeTemporality
	if e.IsDelta && i.kind.isMonotonic() {
		temporality = metricdata.DeltaTemporality
	}
	keepNumber := func(number int64) int64 { return number }
	switch {
	case i.kind == histogramKind:
		return metricdata.Histogram[float64]{Temporality: temporality, DataPoints: encodeHistograms(i, points, at)}
	case i.kind == gaugeKind && i.unit == "s":
		return metricdata.Gauge[float64]{DataPoints: encodeNumbers(i, points, at, toSeconds)}
	case i.kind == gaugeKind:
		return metricdata.Gauge[int64]{DataPoints: encodeNumbers(i, points, at, keepNumber)}
	}
	return metricdata.Sum[int64]{
		Temporality: temporality, IsMonotonic: i.kind.isMonotonic(), DataPoints: encodeNumbers(i, points, at, keepNumber),
	}
}

func encodeNumbers[N int64 | float64](i instrument, points []point, at time.Time, convert func(int64) N,
) (encoded []metricdata.DataPoint[N]) {
	for _, p := range points {
		encoded = append(encoded, metricdata.DataPoint[N]{
			Attributes: i.buildAttributes(p.key), StartTime: time.Unix(0, p.startTime), Time: at, Value: convert(p.Number),
		})
	}
	return encoded
}

func encodeHistograms(i instrument, points []point, at time.Time) (encoded []metricdata.HistogramDataPoint[float64]) {
	var boundsInSeconds []float64
	for _, bound := range bounds {
		boundsInSeconds = append(boundsInSeconds, toSeconds(bound))
	}
	for _, p := range points {
		h := p.Histogram
		dataPoint := metricdata.HistogramDataPoint[float64]{
			Attributes: i.buildAttributes(p.key), StartTime: time.Unix(0, p.startTime), Time: at,
			Count: h.Count, Sum: toSeconds(h.Sum), Bounds: boundsInSeconds, BucketCounts: h.Buckets[:],
		}
		if p.hasExtrema {
			dataPoint.Min, dataPoint.Max = metricdata.NewExtrema(toSeconds(h.Min)), metricdata.NewExtrema(toSeconds(h.Max))
		}
		for _, e := range p.exemplars {
			dataPoint.Exemplars = append(dataPoint.Exemplars, metricdata.Exemplar[float64]{
				Time: time.Unix(0, e.time), Value: toSeconds(e.duration), TraceID: e.span.Trace[:], SpanID: e.span.Span[:],
			})
		}
		encoded = append(encoded, dataPoint)
	}
	return encoded
}

func toSeconds(nanoseconds int64) float64 { return float64(nanoseconds) / 1e9 }
