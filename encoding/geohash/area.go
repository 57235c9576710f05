package geohash

// A search reads the cell around the centre and up to eight neighbours, at a
// level where those should cover the area. The level and the order of the cells
// are Redis's, because they decide the order of an unsorted reply and which
// members COUNT ANY finds.
//
// Most of what the cells hold is outside the area. So an Area also has a frame:
// columns and rows that are sure to enclose it. The frame shortens each cell's
// range, and rejects most of the remaining scores without any trigonometry.

import "math"

// RangesMax is the most ranges that cover an area.
const RangesMax = 9

// A Range is the scores from Min up to, but not including, Max.
type Range struct{ Min, Max float64 }

// An Area is a circle or a box to search.
type Area struct {
	centre      Point
	cosLatitude float64
	box         bool
	// How far the area reaches from its centre, in metres.
	halfWidth, halfHeight float64
	// The frame's inclusive limits, spread out as they are in a score.
	west, east, south, north uint64
}

// Circle returns the area within a radius, in metres, of a valid point.
func Circle(centre Point, radius float64) Area { return newArea(centre, radius, radius, false) }

// Box returns the area of a width and height, in metres, around a valid point.
func Box(centre Point, width, height float64) Area { return newArea(centre, width/2, height/2, true) }

func newArea(centre Point, halfWidth, halfHeight float64, box bool) Area {
	// margin, in degrees, is about 10 cm: far more than any rounding error.
	const margin = 1e-6

	a := Area{
		centre: centre, cosLatitude: cos(radians(centre.Latitude)), box: box,
		halfWidth: halfWidth, halfHeight: halfHeight, east: columnBits,
	}
	rise := halfHeight/earthRadius/radiansPerDegree + margin
	a.south, a.north = frameSteps(centre.Latitude, rise, LatitudeMax)

	// The area spans the most longitude where it is nearest to a pole. If it might
	// cross the 180th meridian, the frame stays open to the east and west.
	poleward := radians(min(math.Abs(centre.Latitude)+rise, LatitudeMax))
	sine := math.Sin(min(halfWidth/earthRadius, math.Pi)/2) / math.Cos(poleward)
	if run := 2*math.Asin(min(sine, 1))/radiansPerDegree + margin; math.Abs(centre.Longitude)+run < LongitudeMax {
		west, east := frameSteps(centre.Longitude, run, LongitudeMax)
		a.west, a.east = west<<1, east<<1
	}
	return a
}

// Narrow lets Contains reject points beyond a distance, in metres, cheaply. It
// may still accept some of them.
func (a *Area) Narrow(metres float64) {
	circle := Circle(a.centre, metres)
	a.west, a.east = max(a.west, circle.west), min(a.east, circle.east)
	a.south, a.north = max(a.south, circle.south), min(a.north, circle.north)
}

// frameSteps returns the first and last step within reach of degrees, spread out.
func frameSteps(degrees, reach, limit float64) (first, last uint64) {
	first, last = spread(stepOf(max(degrees-reach, -limit), limit, levelMax)), rowBits
	if degrees+reach < limit { // Otherwise take in the steps past the limit, which decode to it.
		last = spread(stepOf(degrees+reach, limit, levelMax))
	}
	return first, last
}

// Contains reports whether the point with a score lies in the area, and if so
// how many metres it is from the centre.
func (a *Area) Contains(score float64) (metres float64, inside bool) {
	hash := scoreBits(score)
	if hash&columnBits-a.west > a.east-a.west || hash&rowBits-a.south > a.north-a.south {
		return 0, false
	}
	p := decode(hash)
	if a.box && (latitudeDistance(a.centre, p) > a.halfHeight ||
		Distance(p, Point{a.centre.Longitude, p.Latitude}) > a.halfWidth) {
		return 0, false
	}
	metres = distance(a.centre, p, a.cosLatitude)
	return metres, a.box || metres <= a.halfWidth
}

// AppendRanges appends up to RangesMax ranges. Reading each in ascending order,
// and keeping what Contains accepts, gives Redis's results in Redis's order.
func (a *Area) AppendRanges(dst []Range) []Range {
	b := a.estimateBounds()
	home := cellAt(a.centre, a.estimateLevel())
	if home.level > 1 && (home.move(0, 1).bounds().north < b.north || home.move(0, -1).bounds().south > b.south ||
		home.move(1, 0).bounds().east < b.east || home.move(-1, 0).bounds().west > b.west) {
		home = cellAt(a.centre, home.level-1)
	}

	covered := home.bounds()
	var previous cell
	for _, d := range [RangesMax]struct{ east, north int }{
		{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1},
	} {
		needless := d.north > 0 && covered.north > b.north || d.north < 0 && covered.south < b.south ||
			d.east > 0 && covered.east > b.east || d.east < 0 && covered.west < b.west
		// At level 1, opposite neighbours are the same cell.
		if c := home.move(d.east, d.north); c != previous && (!needless || home.level == 1) {
			dst, previous = a.appendFramed(dst, c), c
		}
	}
	return dst
}

// appendFramed appends the range of the part of c that is inside the frame. A
// rectangle's lowest and highest scores are its south-west and north-east corners.
func (a *Area) appendFramed(dst []Range, c cell) []Range {
	shift := 2 * (levelMax - c.level)
	first := interleave(c.column, c.row) << shift
	last := first + 1<<shift - 1
	west, east := max(first&columnBits, a.west), min(last&columnBits, a.east)
	south, north := max(first&rowBits, a.south), min(last&rowBits, a.north)
	if west > east || south > north {
		return dst
	}
	// Above 2^53 scores are rounded to even numbers, so the end leaves room for that.
	end := min(east|north+3, last+1)
	return append(dst, Range{float64(west | south), float64(end)})
}

// estimateLevel picks cells at least as large as the area's reach.
func (a *Area) estimateLevel() int {
	const halfEquator = 20037726.37 // In metres.

	reach := a.halfWidth
	if a.box {
		reach = math.Hypot(a.halfWidth, a.halfHeight)
	}
	level := -1
	for ; reach < halfEquator && level < levelMax+2; reach *= 2 {
		level++
	}
	// Cells narrow towards the poles.
	for _, latitude := range [...]float64{66, 80} {
		if math.Abs(a.centre.Latitude) > latitude {
			level--
		}
	}
	return min(max(level, 1), levelMax)
}

// bounds are the sides of a rectangle, in degrees.
type bounds struct{ west, east, south, north float64 }

// estimateBounds is how Redis sizes an area when it picks cells. Unlike the
// frame, it can fall short near the poles.
func (a *Area) estimateBounds() bounds {
	rise := a.halfHeight / earthRadius / radiansPerDegree
	run := a.halfWidth / earthRadius / math.Cos(radians(math.Abs(a.centre.Latitude)+rise)) / radiansPerDegree
	return bounds{a.centre.Longitude - run, a.centre.Longitude + run, a.centre.Latitude - rise, a.centre.Latitude + rise}
}

// A cell is one of the 2^level by 2^level rectangles of the map.
type cell struct {
	column, row uint32
	level       int
}

func cellAt(p Point, level int) cell {
	return cell{stepOf(p.Longitude, LongitudeMax, level), stepOf(p.Latitude, LatitudeMax, level), level}
}

// move returns a neighbour, wrapping around the map in both directions.
func (c cell) move(east, north int) cell {
	mask := uint32(1)<<c.level - 1
	if east != 0 {
		c.column = (c.column + uint32(east)) & mask
	}
	if north != 0 {
		c.row = (c.row + uint32(north)) & mask
	}
	return c
}

func (c cell) bounds() bounds {
	return bounds{
		edge(c.column, LongitudeMax, c.level), edge(c.column+1, LongitudeMax, c.level),
		edge(c.row, LatitudeMax, c.level), edge(c.row+1, LatitudeMax, c.level),
	}
}
