package geohash

import "math"

// A Polygon is Valkey's: its edges are straight in longitude and latitude.
type Polygon []Point

// Centre is where distances are measured from: the mean of the vertices in space.
func (p Polygon) Centre() Point {
	var x, y, z float64
	for _, vertex := range p {
		longitude, latitude := radians(vertex.Longitude), radians(vertex.Latitude)
		x += math.Cos(latitude) * math.Cos(longitude)
		y += math.Cos(latitude) * math.Sin(longitude)
		z += math.Sin(latitude)
	}
	latitude := math.Atan2(z, math.Hypot(x, y)) / radiansPerDegree
	return Point{math.Atan2(y, x) / radiansPerDegree, min(max(latitude, -LatitudeMax), LatitudeMax)}
}

// Reach is a distance from centre, in metres, that no point inside exceeds:
// that of going along a meridian and then along the equator.
func (p Polygon) Reach(centre Point) float64 {
	var run, rise float64
	for _, vertex := range p {
		run, rise = max(run, math.Abs(vertex.Longitude-centre.Longitude)), max(rise, math.Abs(vertex.Latitude-centre.Latitude))
	}
	return radians(run+rise) * earthRadius
}

// Contains reports whether a ray from the point to the east crosses an odd number of edges.
func (p Polygon) Contains(point Point) (inside bool) {
	previous := p[len(p)-1]
	for _, vertex := range p {
		if (vertex.Latitude > point.Latitude) != (previous.Latitude > point.Latitude) {
			share := (point.Latitude - vertex.Latitude) / (previous.Latitude - vertex.Latitude)
			inside = inside != (point.Longitude < vertex.Longitude+share*(previous.Longitude-vertex.Longitude))
		}
		previous = vertex
	}
	return inside
}
