package geohash

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPointsEqualRedis(t *testing.T) {
	origin := Decode(Encode(Point{13.361389, 38.115556}))
	for _, c := range []struct {
		point, decoded Point
		score          uint64
		text, metres   string
	}{
		{Point{15.087269, 37.502669}, Point{15.087267458438873, 37.50266842333162}, 3479447370796909, "sqdtr74hyu0", "166274.1516"},
		{Point{180, LatitudeMax}, Point{180, LatitudeMax}, 13510798882111488, "bp05b5048p0", "6307362.7206"},
		{Point{-180, -LatitudeMax}, Point{-179.99999731779099, -85.05112751263943}, 0, "00bh0hbj200", "14784257.5187"},
		{Point{0, 0}, Point{2.682209014892578e-6, 1.2673605809254695e-6}, 3377699720527872, "s0000000000", "4454733.0204"},
	} {
		assert.True(t, c.point.Valid())
		assert.Equal(t, c.score, uint64(Encode(c.point)))
		assert.Equal(t, c.decoded, Decode(float64(c.score)))
		assert.Equal(t, c.text, string(AppendText(nil, c.decoded)))
		assert.Equal(t, c.metres, strconv.FormatFloat(Distance(origin, c.decoded), 'f', 4, 64))
	}
	assert.False(t, Point{0, 85.06}.Valid())
	assert.False(t, Point{-180.01, 0}.Valid())
}

func TestAnyScoreDecodes(t *testing.T) {
	assert.Equal(t, Point{180, LatitudeMax}, Decode(-1))
	assert.Equal(t, Point{180, LatitudeMax}, Decode(1e19))
	assert.Equal(t, Decode(0), Decode(math.Inf(1)))
	assert.True(t, Decode(math.Inf(-1)).Valid())
}

// search returns the indexes of the points in an area, in reply order.
func search(a Area, points []Point) (found []int) {
	for _, r := range a.AppendRanges(nil) {
		start := len(found)
		for i, p := range points {
			if score := Encode(p); r.Min <= score && score < r.Max {
				if _, inside := a.Contains(score); inside {
					found = append(found, i)
				}
			}
		}
		slices.SortFunc(found[start:], func(i, j int) int { return cmp.Compare(Encode(points[i]), Encode(points[j])) })
	}
	return found
}

func TestSearchOrderEqualsRedis(t *testing.T) {
	grid := make([]Point, 25)
	for i := range grid {
		grid[i] = Point{float64(i%5 - 2), float64(i/5 - 2)}
	}
	assert.Equal(t, []int{12, 13, 17, 18, 14, 19, 22, 23, 2, 7, 8, 9, 10, 11, 16, 21, 6}, search(Circle(Point{0.1, 0.1}, 250e3), grid))
	assert.Equal(t, []int{5, 6, 10, 11, 7, 8, 12, 13}, search(Box(Point{-0.4, -0.4}, 400e3, 300e3), grid))
	assert.Len(t, search(Circle(Point{}, math.Inf(1)), grid), 25)
	assert.Equal(t, []int{3}, search(Circle(Decode(Encode(grid[3])), 0), grid))
}

func TestSearchAgainstScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 2000 {
		centre := Point{[]float64{random.Float64()*360 - 180, 179.999}[round/2%2], random.Float64()*150 - 75}
		reach := math.Pow(10, random.Float64()*5.5)
		area := []Area{Circle(centre, reach), Box(centre, 2*reach, reach)}[round%2]
		var want []int
		points := make([]Point, 50)
		for i := range points {
			longitude := math.Remainder(centre.Longitude+(random.Float64()-0.5)*reach/2e4, 360)
			points[i] = Point{longitude, centre.Latitude + (random.Float64()-0.5)*reach/4e4}
			p := Decode(Encode(points[i]))
			inside := Distance(centre, p) <= reach
			if area.box {
				inside = latitudeDistance(centre, p) <= reach/2 && Distance(p, Point{centre.Longitude, p.Latitude}) <= reach
			}
			if inside {
				want = append(want, i)
			}
		}
		require.Equal(t, want, slices.Sorted(slices.Values(search(area, points))), "%+v", area)
	}
}

func TestNarrowKeepsNearerPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 5000 {
		centre := Point{[]float64{random.Float64()*360 - 180, LongitudeMax}[round%2], random.Float64()*160 - 80}
		score := Encode(Point{math.Remainder(centre.Longitude+random.NormFloat64(), 360), centre.Latitude + random.Float64()*4 - 2})
		area := Circle(centre, 2e6)
		area.Narrow(Distance(centre, Decode(score)))
		_, inside := area.Contains(score)
		require.True(t, inside, "%v", centre)
		_, inside = area.Contains(Encode(Point{centre.Longitude, centre.Latitude - math.Copysign(10, centre.Latitude)}))
		require.False(t, inside, "%v", centre)
	}
}
