// Package geohash maps places on Earth to sorted-set scores, as Redis does.
//
// Longitude and latitude are each cut into 2^26 steps, giving a column and a
// row. A score interleaves their bits, the column's in the odd places. Scores
// that share their top 2*n bits then form a cell: one of 2^n by 2^n rectangles,
// and also one contiguous range of a sorted set.
//
// Products are wrapped in float64() wherever a sum follows. That forbids a fused
// multiply-add, which would change the digits that clients see on arm64.
package geohash

import "math"

// The limits of a valid Point in degrees, either way. Those of latitude are Web Mercator's.
const (
	LongitudeMax = 180.0
	LatitudeMax  = 85.05112878
)

// TextLen is the length of what AppendText writes.
const TextLen = 11

const (
	levelMax = 26 // Bits in a column or a row.

	rowBits    = 0x5555555555555555
	columnBits = rowBits << 1

	earthRadius      = 6372797.560856 // In metres.
	radiansPerDegree = float64(math.Pi) / 180
)

// A Point is a place, in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether p can be indexed.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= LongitudeMax && math.Abs(p.Latitude) <= LatitudeMax
}

// Encode returns the score of a valid point, a whole number. As in Redis, a
// point on the eastern or northern limit spills over into bit 53 or 52.
func Encode(p Point) float64 {
	return float64(interleave(stepOf(p.Longitude, LongitudeMax, levelMax), stepOf(p.Latitude, LatitudeMax, levelMax)))
}

// Decode returns the centre of the smallest cell for a score. Any score decodes
// to a valid point, since ZADD can put any into a geo index.
func Decode(score float64) Point { return decode(scoreBits(score)) }

func decode(hash uint64) Point {
	return Point{middle(squeeze(hash>>1), LongitudeMax), middle(squeeze(hash), LatitudeMax)}
}

// AppendText appends the standard geohash of p, which unlike a score spans
// latitudes to 90 degrees. Only 52 bits are known, so the last character is "0".
func AppendText(dst []byte, p Point) []byte {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	hash := interleave(stepOf(p.Longitude, LongitudeMax, levelMax), stepOf(p.Latitude, 90, levelMax))
	for shift := 2*levelMax - 5; shift >= 0; shift -= 5 {
		dst = append(dst, alphabet[hash>>shift&31])
	}
	return append(dst, '0')
}

// Distance returns the great-circle distance in metres.
func Distance(from, to Point) float64 {
	return distance(from, to, cos(radians(from.Latitude)))
}

// distance is the haversine formula.
func distance(from, to Point, cosFromLatitude float64) float64 {
	across := sin((radians(to.Longitude) - radians(from.Longitude)) / 2)
	if across == 0 {
		return latitudeDistance(from, to)
	}
	along := sin((radians(to.Latitude) - radians(from.Latitude)) / 2)
	haversine := float64(along*along) + float64(cosFromLatitude*cos(radians(to.Latitude))*across*across)
	return 2 * earthRadius * asin(math.Sqrt(min(haversine, 1)))
}

func latitudeDistance(from, to Point) float64 {
	return earthRadius * math.Abs(radians(to.Latitude)-radians(from.Latitude))
}

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

// scoreBits converts as x86-64 C does; Go leaves values out of range to the platform.
func scoreBits(score float64) uint64 {
	switch {
	case score >= 1<<64:
		return 0
	case score >= 0:
		return uint64(score)
	}
	return uint64(int64(max(score, math.MinInt64)))
}

// stepOf returns which of 2^level steps from -limit to limit holds degrees.
func stepOf(degrees, limit float64, level int) uint32 {
	return uint32((degrees + limit) / (2 * limit) * float64(int64(1)<<level))
}

// edge returns the degrees at which a step begins.
func edge(step uint32, limit float64, level int) float64 {
	return float64(float64(step)/float64(int64(1)<<level)*(2*limit)) - limit
}

func middle(step uint32, limit float64) float64 {
	degrees := (edge(step, limit, levelMax) + edge(step+1, limit, levelMax)) / 2
	if degrees > limit {
		return limit
	}
	return degrees
}

func interleave(column, row uint32) uint64 { return spread(column)<<1 | spread(row) }

// spread moves bit n to bit 2n.
func spread(value uint32) uint64 {
	x := uint64(value)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	x = (x | x<<2) & 0x3333333333333333
	return (x | x<<1) & rowBits
}

// squeeze undoes spread, ignoring the odd bits.
func squeeze(x uint64) uint32 {
	x &= rowBits
	x = (x | x>>1) & 0x3333333333333333
	x = (x | x>>2) & 0x0f0f0f0f0f0f0f0f
	x = (x | x>>4) & 0x00ff00ff00ff00ff
	x = (x | x>>8) & 0x0000ffff0000ffff
	return uint32(x | x>>16)
}
