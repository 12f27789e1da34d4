package stats

// minDecileSamples is how many measurements a stratum needs to have deciles.
const minDecileSamples = 10

// Deciles sums the deciles of a kernel's measured durations over its shapes. Each shape takes those of its stratum, so
// that launches of very different sizes are not ranked against each other.
type Deciles struct {
	sums  [9]float64 // each weighted by a number of commands
	count uint64
}

// AddShape adds count commands of a shape, unless too few like them were measured.
func (d *Deciles) AddShape(shape *Shape, count uint64) {
	s := shape.stratum
	if s.measured.Count < minDecileSamples {
		return
	}
	if s.decileSampleCount != s.measured.Count {
		s.decileSampleCount = s.measured.Count
		for i := range s.deciles {
			s.deciles[i] = s.measured.GetPercentile(uint64(10 * (i + 1)))
		}
	}
	for i, decile := range s.deciles {
		d.sums[i] += float64(decile) * float64(count)
	}
	d.count += count
}

// Merge adds the shapes of other.
func (d *Deciles) Merge(other *Deciles) {
	for i, sum := range other.sums {
		d.sums[i] += sum
	}
	d.count += other.count
}

// List returns the nine deciles in nanoseconds, or nil unless they cover nine tenths of totalCount commands.
func (d *Deciles) List(totalCount uint64) (deciles []int64) {
	if d.count == 0 || d.count < totalCount-totalCount/10 {
		return nil
	}
	for _, sum := range d.sums {
		deciles = append(deciles, roundToInt64(sum/float64(d.count)))
	}
	return deciles
}
